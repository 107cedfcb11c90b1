// Showing a class, and choosing one.
import {post} from "../api.js";
import {html, useRef, useState} from "../lib.js";
import {percent, STATUSES} from "../words.js";
import {useAction} from "./states.js";
import {useKeys} from "./tiles.js";
import {tell} from "./toast.js";

const COLOURS = 8;

export function colourOf(model, label) {
  const index = model.classes.findIndex(({name}) => name === label);
  return {"--colour": index < 0 ? "var(--muted)" : `var(--class-${index % COLOURS})`};
}

export const Chip = ({model, label}) => html`<span class="chip" style=${colourOf(model, label)}>${label}</span>`;

export const Status = ({status}) => status !== "ok" && html`<span class="flag">${STATUSES[status]?.[0] ?? status}</span>`;

export const Bar = ({model, label, share, children = percent(share)}) => html`
  <li class="bar" style=${{...colourOf(model, label), "--share": share}}><span>${label}</span><i></i><b>${children}</b></li>`;

/** A button for each class, which its number key presses too, and a field that adds a class even while they are `disabled`. */
export function ClassButtons({model, choose, disabled}) {
  const [name, setName] = useState(""), names = model.classes.map(({name}) => name), box = useRef(), {run, busy, error} = useAction();
  // Where the classes are digits, a key means that digit.
  const digits = names.some(x => /^\d$/.test(x));
  const keyOf = (label, index) => digits ? /^\d$/.test(label) && label : index < 9 && String(index + 1);
  useKeys(({key}) => {
    const label = names.find((label, index) => keyOf(label, index) === key);
    if (label !== undefined && !disabled) choose(label);
  }, box);
  // A name that is typed here is meant to be new, however like another it is.
  const add = event => run(async () => {
    const {label} = await post("add-class", {model: model.id, label: name});
    setName("");
    if (disabled) tell(`${label} is a class${names.includes(label) ? " already" : ""}.`);
    else choose(label);
  }, event);
  return html`
    <div class="classes" ref=${box}>
      ${names.map((label, index) => html`
        <button key=${label} class="class" style=${colourOf(model, label)} disabled=${disabled} onClick=${() => choose(label)}>
          ${label}${!digits && keyOf(label, index) && html`<kbd aria-hidden="true">${index + 1}</kbd>`}
        </button>`)}
      <form onSubmit=${add}>
        <input aria-label="New class" placeholder="New class" autocapitalize="off" aria-invalid=${Boolean(error)} value=${name} onInput=${event => setName(event.target.value)}/>
        <button disabled=${busy || !name.trim()}>Add</button>
      </form>
      ${error && html`<small class="error" role="alert">${error.message}</small>`}
    </div>`;
}
