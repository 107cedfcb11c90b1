// A camera's or a region's newest picture, and how the camera is doing.
import {address} from "../api.js";
import {html, useEffect, useRef, useState} from "../lib.js";
import {duration, sentence} from "../words.js";

const OLD_MS = 4000;
const STATES = {live: "Live", connecting: "Connecting", down: "No picture", lost: "No connection"};
const FAULTS = {"blank": "Covered or dark", "stuck": "Frozen", "damaged": "Damaged picture", "view-lost": "View lost"};

export const boxStyle = ([left, top, width, height]) =>
  Object.fromEntries(Object.entries({left, top, width, height}).map(([side, share]) => [side, `${100 * share}%`]));

const ageOf = seen => Date.now() - seen > OLD_MS && duration((Date.now() - seen) / 1000);

/** A fault of every region is the camera's. */
function faultOf({regions}) {
  const statuses = regions.map(({prediction}) => prediction?.status);
  return statuses.every(status => status in FAULTS) && FAULTS[statuses.find(status => status !== "blank") ?? statuses[0]];
}

export function State({camera}) {
  const live = camera.state === "live", fault = live && faultOf(camera), age = live && ageOf(camera.seen);
  return html`<span class="state ${fault ? "down" : age ? "warning" : camera.state}">${fault || (age ? `${age} ago` : STATES[camera.state])}</span>`;
}

/** It asks for the next picture only once the last has come. That stays through an outage, greyed and with its age. */
export function Live({camera, region, children, ...rest}) {
  const canvas = useRef(), loading = useRef(false), [{aspect, seen, url}, setDrawn] = useState({});
  useEffect(() => {
    const next = address("frame.jpg", {camera: camera.name, region, at: camera.time});
    if (loading.current || camera.time === null || camera.state === "lost" || next === url) return;
    const image = Object.assign(new Image(), {src: next});
    loading.current = true;
    image.decode().then(() => {
      if (!canvas.current) return;
      Object.assign(canvas.current, {width: image.width, height: image.height}).getContext("2d").drawImage(image, 0, 0);
      setDrawn({aspect: image.width / image.height, seen: camera.seen, url: next});
    }, () => {}).finally(() => loading.current = false);
  });
  const age = ageOf(seen), live = camera.state === "live";
  return html`
    <div class="stage ${live ? "" : "old"}">
      <figure style=${{"--aspect": aspect ?? 16 / 9}} ...${rest}>
        <canvas ref=${canvas} role="img" aria-label="The newest picture" data-ready=${Boolean(aspect)}></canvas>
        ${aspect && children}
      </figure>
      ${age && html`<p class="age">This picture is ${age} old</p>`}
      ${camera.state === "down" && html`<p class="cover" role="alert">${sentence(camera.trouble)}</p>`}
      ${(camera.state === "connecting" || (live && !aspect)) && html`<p class="cover loading">Waiting for the first picture</p>`}
    </div>`;
}
