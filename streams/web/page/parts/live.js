// A camera's or a region's newest picture, and how the camera is doing.
import {address} from "../api.js";
import {html, useEffect, useRef, useState} from "../lib.js";

export const boxStyle = ([left, top, width, height]) =>
  Object.fromEntries(Object.entries({left, top, width, height}).map(([side, share]) => [side, `${100 * share}%`]));

export const sentence = text => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");

export const State = ({camera}) => html`
  <span class="state ${camera.state}">${{live: "Live", connecting: "Connecting", down: "No picture"}[camera.state]}</span>`;

/** It asks for the next picture only once the last has come, and keeps that through an outage. */
export function Live({camera, region, children, ...rest}) {
  const canvas = useRef(), loading = useRef(false), [aspect, setAspect] = useState();
  useEffect(() => {
    if (loading.current || camera.time === null) return;
    const image = new Image();
    image.src = address("frame.jpg", {camera: camera.name, region, at: camera.time});
    loading.current = true;
    image.decode().then(() => {
      if (!canvas.current) return;
      Object.assign(canvas.current, {width: image.width, height: image.height}).getContext("2d").drawImage(image, 0, 0);
      setAspect(image.width / image.height);
    }, () => {}).finally(() => loading.current = false);
  });
  return html`
    <div class="stage ${camera.state}">
      <figure style=${{"--aspect": aspect ?? 16 / 9}} ...${rest}>
        <canvas ref=${canvas} role="img" aria-label="The newest picture" data-ready=${Boolean(aspect)}></canvas>
        ${aspect && children}
      </figure>
      ${camera.state === "down" && html`<p class="cover" role="alert">${sentence(camera.trouble)}</p>`}
      ${camera.state !== "down" && !aspect && html`<p class="cover loading">Waiting for the first picture</p>`}
    </div>`;
}
