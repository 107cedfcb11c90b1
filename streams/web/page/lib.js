// Preact, with htm in the place of JSX. Whatever is put into a template stays text.
import {h} from "preact";
import htm from "./vendor/htm.js";

export {render} from "preact";
export {useEffect, useId, useLayoutEffect, useRef, useState} from "./vendor/hooks.js";
export const html = htm.bind(h);
