// A camera that has lost its view, and the way to accept the new one.
import {post} from "../api.js";
import {html} from "../lib.js";
import {titleOf} from "../words.js";
import {Notice, useAction} from "./states.js";
import {tell} from "./toast.js";

export function LostView({camera, site}) {
  const {run, busy, trouble} = useAction(), statuses = camera.regions.map(({prediction}) => prediction?.status);
  if (!statuses.includes("view-lost")) return null;
  if (statuses.some(status => status !== "view-lost" && status !== "blank")) return html`
    <${Notice} kind="bad">${titleOf(camera)} has moved, and some regions have left the picture. Turn it back, or draw them again.<//>`;
  const mayAccept = site.models.some(model => model.camera === camera.name && model.teachable);
  const accept = () => post("accept-view", {camera: camera.name}).then(() => tell("The view is accepted."));
  return html`
    <${Notice} kind="bad">
      ${titleOf(camera)} no longer shows the view that was set up. Turn it back, or draw the regions again.
      ${mayAccept && html` If the boxes are still right:${" "}
        <button disabled=${busy} onClick=${() => run(accept)}>Accept this view</button>`}
    <//>
    ${trouble}`;
}
