// Cameras, their regions and values, and Home Assistant.
import {post, useAnswer} from "../api.js";
import {html, useState} from "../lib.js";
import {State} from "../parts/live.js";
import {Regions} from "../parts/regions.js";
import {Dialog, Empty, Notice, useAction} from "../parts/states.js";
import {tell} from "../parts/toast.js";
import {Values} from "../parts/values.js";
import {titleOf} from "../words.js";

const valuesOf = event => Object.fromEntries(new FormData(event.target));

function CameraForm({camera, videos, done}) {
  const {run, busy, trouble} = useAction();
  const submit = event => run(async () => {
    const {name, source, password} = valuesOf(event);
    await post("camera", {camera: camera ? camera.name : name.trim(), source, password: password || null, new: !camera});
    done?.();
  }, event);
  return html`
    <form class="fields" onSubmit=${submit}>
      ${!camera && html`<label>Name<input name="name" required placeholder="yard"/></label>`}
      <label>Address or video file
        <input name="source" required list="videos" placeholder="rtsp://admin@192.168.1.64/stream1" autocapitalize="off" spellcheck=${false}/>
        <small>An rtsp:// or http:// address with its user, the word camera for a USB one, or a video's path.</small>
      </label>
      <datalist id="videos">${["camera", ...videos].map(name => html`<option value=${name}/>`)}</datalist>
      <label>Password, if it has one
        <input name="password" type="password" autocomplete="new-password"/>
        <small>It is kept in a private file, apart from the site file.</small>
      </label>
      ${trouble}
      <button class="primary" disabled=${busy}>${camera ? "Save address" : "Add camera"}</button>
    </form>`;
}

function Removal({camera, close}) {
  const {run, busy, trouble} = useAction();
  return html`
    <${Dialog} title="Remove ${titleOf(camera)}?" close=${close}>
      <p>Its regions go too. Its models and labelled pictures stay on the disk.</p>
      ${trouble}
      <button class="danger" disabled=${busy} onClick=${() => run(() => post("remove-camera", {camera: camera.name}).then(close))}>Remove camera</button>
    <//>`;
}

function Camera({camera, site, files}) {
  const [dialog, setDialog] = useState(), close = () => setDialog();
  return html`
    <section class="card" aria-label=${titleOf(camera)}>
      <div class="heading">
        <h2>${titleOf(camera)}</h2><${State} camera=${camera}/><span class="muted source">${camera.source}</span>
        <div class="row">
          <button class="quiet" onClick=${() => setDialog("address")}>Change address</button>
          <button class="quiet" onClick=${() => setDialog("removal")}>Remove</button>
        </div>
      </div>
      <${Regions} camera=${camera} models=${site.models} files=${files.models}/>
      <${Values} camera=${camera} models=${site.models}/>
      ${dialog === "removal" && html`<${Removal} camera=${camera} close=${close}/>`}
      ${dialog === "address" && html`
        <${Dialog} title="The address of ${titleOf(camera)}" close=${close}><${CameraForm} camera=${camera} videos=${files.videos} done=${close}/><//>`}
    </section>`;
}

function HomeAssistant({mqtt}) {
  const {run, busy, trouble} = useAction();
  const submit = event => run(async () => {
    const {address, password, teaching} = valuesOf(event);
    await post("mqtt", {address, password: password || null, teaching: Boolean(teaching)});
    tell(address ? "Saved. Each region appears under MQTT in Home Assistant." : "Home Assistant is disconnected.");
  }, event);
  return html`
    <section class="card narrow" aria-label="Home Assistant">
      <div class="heading">
        <h2>Home Assistant</h2>
        ${mqtt.address && html`<span class="state ${mqtt.connected ? "live" : mqtt.trouble ? "down" : ""}">
          ${mqtt.connected ? "Connected" : mqtt.trouble ? "Not connected" : "Connecting"}</span>`}
      </div>
      <p class="muted">Give the MQTT broker that Home Assistant uses, and each region and value appears there as a sensor.</p>
      ${mqtt.trouble && html`<${Notice} kind="bad">${mqtt.trouble}<//>`}
      <form class="fields" key=${mqtt.address + mqtt.teaching} onSubmit=${submit}>
        <label>Broker<input name="address" defaultValue=${mqtt.address} placeholder="mqtt://user@homeassistant.local" autocapitalize="off"/></label>
        <label>Broker's password<input name="password" type="password" autocomplete="new-password" placeholder=${mqtt.address ? "Unchanged" : ""}/></label>
        <label class="check"><input name="teaching" type="checkbox" defaultChecked=${mqtt.teaching}/>Let it correct labels. Anyone who can use the broker then can.</label>
        ${trouble}
        <button disabled=${busy}>${mqtt.address ? "Save" : "Connect"}</button>
      </form>
    </section>`;
}

export function Setup({site}) {
  const [adding, setAdding] = useState(false), close = () => setAdding(false);
  const files = useAnswer("files", {}).data ?? {models: [], videos: []};
  if (!site.can_edit) return html`<${Empty} title="This page is read-only">Run edgeunidg start to set things up in the browser.<//>`;
  if (!site.cameras.length) return html`
    <section class="card narrow welcome">
      <h1>Add your first camera</h1>
      <p class="muted">Then draw a box around what matters, and label a few pictures of it.</p>
      <${CameraForm} videos=${files.videos}/>
    </section>`;
  return html`
    <div class="heading"><h1>Set up</h1><div class="row"><button onClick=${() => setAdding(true)}>Add a camera</button></div></div>
    ${site.cameras.map(camera => html`<${Camera} key=${camera.name} camera=${camera} site=${site} files=${files}/>`)}
    <${HomeAssistant} mqtt=${site.mqtt}/>
    ${adding && html`<${Dialog} title="Add a camera" close=${close}><${CameraForm} videos=${files.videos} done=${close}/><//>`}`;
}
