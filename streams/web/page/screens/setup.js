// Cameras, their regions and values, and Home Assistant.
import {useAnswer} from "../api.js";
import {html, useState} from "../lib.js";
import {Deletion, edit} from "../parts/edit.js";
import {Backup} from "../parts/backup.js";
import {State} from "../parts/live.js";
import {Regions} from "../parts/regions.js";
import {Dialog, Empty, Field, Notice, useAction} from "../parts/states.js";
import {Values} from "../parts/values.js";
import {titleOf} from "../words.js";

const valuesOf = event => Object.fromEntries(new FormData(event.target));
const TURNS = [[0, "Not at all"], [90, "A quarter to the right"], [180, "Upside down"], [270, "A quarter to the left"]];

/** The `camera` is as it was when the form was opened, so a change that another tab has made since is not overwritten. */
function CameraForm({camera, videos, close}) {
  const action = useAction(), [turn, setTurn] = useState(camera?.turn ?? 0);
  const submit = event => action.run(async job => {
    const {name, source, password, remounted} = valuesOf(event), typed = {name: name.trim(), source: source.trim(), password: password || undefined};
    const change = camera
      ? {do: "change-camera", camera: camera.name, revision: camera.revision, turn, remounted: Boolean(remounted),
        ...typed, source: typed.source || undefined, name: camera.name ? typed.name : undefined}
      : {do: "add-camera", ...typed, turn: turn || undefined};
    if (await edit(job, [change], `Saved ${typed.name || "the camera"}.`)) close?.();
  }, event);
  const form = html`
    <form class="fields" onSubmit=${submit}>
      <${Field} action=${action} name="name" label="Name" required=${!camera} readonly=${camera?.name === null} defaultValue=${camera?.title} placeholder="Yard"/>
      <${Field} action=${action} name="source" label="Address or video file" required=${!camera} list="videos" autocapitalize="off" spellcheck=${false}
        placeholder=${camera ? "Unchanged" : "rtsp://admin@192.168.1.64/stream1"}
        hint="An rtsp(s):// or http(s):// address with its user, the word camera for a plugged-in one, or a video's path."/>
      <datalist id="videos">${["camera", ...videos].map(name => html`<option value=${name}/>`)}</datalist>
      <${Field} action=${action} name="password" label="Password, if it has one" type="password" autocomplete="new-password"
        hint=${camera ? "A new address needs it again." : "It is kept in a private file, apart from the site file."}/>
      <${Field} action=${action} name="turn" label="Turn the picture" value=${turn} onChange=${event => setTurn(Number(event.target.value))}
        hint=${camera?.regions.length ? "Its regions and labelled pictures turn with it." : "For a camera that hangs upside down or sideways."}>
        ${TURNS.map(([degrees, words]) => html`<option value=${degrees}>${words}</option>`)}
      <//>
      ${camera?.regions.length > 0 && turn !== camera.turn && html`
        <label class="check"><input name="remounted" type="checkbox"/>The camera itself has been turned since, so leave those as they are.</label>`}
      ${action.trouble}
      <button class="primary" disabled=${action.busy}>${camera ? "Save camera" : "Add camera"}</button>
    </form>`;
  return close ? html`<${Dialog} title=${camera ? titleOf(camera) : "Add a camera"} action=${action} close=${close}>${form}<//>` : form;
}

/** For a camera that is refused for its certificate. What is trusted is the fingerprint that is shown here. */
function Certificate({camera}) {
  const action = useAction(), {trusted, refused} = camera.certificate;
  const trust = () => action.run(job =>
    edit(job, [{do: "change-camera", camera: camera.name, revision: camera.revision, fingerprint: refused}], "Trusted the certificate."));
  return html`
    <div class="fields certificate" role="group" aria-label="Certificate">
      <p>${trusted
        ? "This camera's certificate has changed. Unless you have reset or replaced the camera, another machine may be answering in its place."
        : "No authority vouches for this camera's certificate, as is usual when a camera has made its own."}</p>
      <p class="muted">Compare this SHA-256 fingerprint with the one on the camera's own page. No password is sent until you trust it.</p>
      <code>${refused}</code>
      ${action.trouble}
      <button class=${trusted ? "danger" : "primary"} disabled=${action.busy} onClick=${trust}>
        ${trusted ? "Trust the new certificate" : "Trust this certificate"}</button>
    </div>`;
}

function Camera({camera, site, files}) {
  const [{changing, deleting}, setDialog] = useState({}), close = () => setDialog({});
  return html`
    <section class="card" aria-label=${titleOf(camera)}>
      <div class="heading">
        <h2>${titleOf(camera)}</h2><${State} camera=${camera}/><span class="muted source">${camera.source}</span>
        <div class="row">
          <button class="quiet" onClick=${() => setDialog({changing: camera})}>Change camera</button>
          <button class="quiet" onClick=${() => setDialog({deleting: true})}>Delete camera</button>
        </div>
      </div>
      ${camera.certificate.refused && html`<${Certificate} camera=${camera}/>`}
      <${Regions} camera=${camera} models=${site.models.filter(model => model.camera === camera.name)} files=${files.models}/>
      <${Values} camera=${camera} models=${site.models}/>
      ${deleting && html`
        <${Deletion} what=${titleOf(camera)} changes=${[{do: "delete-camera", camera: camera.name, revision: camera.revision}]} close=${close}/>`}
      ${changing && html`<${CameraForm} camera=${changing} videos=${files.videos} close=${close}/>`}
    </section>`;
}

function HomeAssistant({mqtt, lost}) {
  const action = useAction();
  const submit = event => action.run(job => {
    const {address, password, teaching} = valuesOf(event);
    const change = {do: "set-broker", revision: mqtt.revision, address: address.trim(), password: password || undefined, teaching: Boolean(teaching)};
    return edit(job, [change], change.address ? "Saved the broker." : "Disconnected Home Assistant.");
  }, event);
  return html`
    <section class="card narrow" aria-label="Home Assistant">
      <div class="heading">
        <h2>Home Assistant</h2>
        ${mqtt.address && !lost && html`<span class="state ${mqtt.connected ? "live" : mqtt.trouble ? "down" : ""}">
          ${mqtt.connected ? "Connected" : mqtt.trouble ? "Not connected" : "Connecting"}</span>`}
      </div>
      <p class="muted">Give the MQTT broker that Home Assistant uses, and each region and value appears there as a sensor.</p>
      ${mqtt.trouble && html`<${Notice} kind="bad">${mqtt.trouble}<//>`}
      <form class="fields" key=${mqtt.revision} onSubmit=${submit}>
        <${Field} action=${action} name="address" label="Broker" defaultValue=${mqtt.address} placeholder="mqtt://user@homeassistant.local" autocapitalize="off"/>
        <${Field} action=${action} name="password" label="Broker's password" type="password" autocomplete="new-password" placeholder=${mqtt.address ? "Unchanged" : ""}/>
        <label class="check"><input name="teaching" type="checkbox" defaultChecked=${mqtt.teaching}/>Let it correct labels. Anyone who can use the broker then can.</label>
        ${action.trouble}
        <button disabled=${action.busy}>${mqtt.address ? "Save" : "Connect"}</button>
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
    </section>
    <${Backup} key="backup" site=${site}/>`;
  return html`
    <div class="heading"><h1>Set up</h1><div class="row"><button onClick=${() => setAdding(true)}>Add a camera</button></div></div>
    ${site.cameras.map(camera => html`<${Camera} key=${camera.name} camera=${camera} site=${site} files=${files}/>`)}
    <${HomeAssistant} mqtt=${site.mqtt} lost=${site.lost}/>
    <${Backup} key="backup" site=${site}/>
    ${adding && html`<${CameraForm} videos=${files.videos} close=${close}/>`}`;
}
