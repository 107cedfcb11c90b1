// Downloading the whole site, and restoring it.
import {address} from "../api.js";
import {html, useEffect, useRef, useState} from "../lib.js";
import {Dialog, Notice, Progress, useAction} from "./states.js";

/** A POST that may take minutes. It gives the finished request, or nothing if the job was cancelled. */
function transfer(name, type, body, job, onProgress) {
  const request = new XMLHttpRequest(), watch = setInterval(() => job.cancelled && request.abort(), 100);
  request.open("POST", address(`api/${name}`));
  request.setRequestHeader("Content-Type", type);
  request.responseType = "blob";
  (body instanceof Blob ? request.upload : request).onprogress = onProgress;
  return new Promise((resolve, reject) => {
    request.onabort = () => resolve();
    request.onerror = () => reject(new Error("edgeunidg does not answer. Check that it is still running."));
    request.onload = async () => {
      if (request.status === 200) return resolve(request);
      const text = await request.response.text(), isJson = request.response.type === "application/json";
      reject(new Error(isJson ? JSON.parse(text).error : text));
    };
    request.send(body);
  }).finally(() => clearInterval(watch));
}

function Download() {
  const {run, busy, trouble} = useAction();
  const submit = event => run(async job => {
    job.report("Gathering the site");
    const fields = JSON.stringify({secrets: event.target.elements.secrets.checked});
    const request = await transfer("backup", "application/json", fields, job, x => job.report("Downloading", x.loaded, x.total));
    if (!request) return;
    const href = URL.createObjectURL(request.response), download = request.getResponseHeader("Content-Disposition").split('"')[1];
    Object.assign(document.createElement("a"), {href, download}).click();
    setTimeout(URL.revokeObjectURL, 60000, href);
  }, event);
  return html`
    <form class="fields" onSubmit=${submit}>
      <label class="check"><input name="secrets" type="checkbox"/>Include the passwords. Anyone who has the file can then read them.</label>
      ${trouble}
      <button disabled=${busy}>Download a backup</button>
    </form>`;
}

function Restoring({file, replaces, close, done}) {
  const {run, busy, trouble} = useAction(), [sent, setSent] = useState(false), upload = useRef({});
  useEffect(() => () => Object.assign(upload.current, {cancelled: true}), []);
  const restore = () => run(async job => {
    upload.current = job;
    setSent(false);
    const request = await transfer("restore", "application/octet-stream", file, job, ({loaded, total}) => {
      job.report("Uploading", loaded, total);
      if (loaded < total) return;
      upload.current = {};  // from here on, it is too late to cancel
      setSent(true);
    });
    if (request) done(JSON.parse(await request.response.text()));
    close();
  });
  return html`
    <${Dialog} title="Restore ${file.name}?" close=${close}>
      <p>${replaces
        ? "It takes the place of this site's cameras, labelled pictures and history. Those are kept in a folder on the box."
        : "It brings its cameras, labelled pictures and history."}</p>
      ${busy && sent ? html`<${Progress}>Restoring<//>` : trouble}
      <button class=${replaces ? "danger" : "primary"} disabled=${busy} onClick=${restore}>Restore</button>
    <//>`;
}

const secretOf = key => key.startsWith("cameras.") ? `the password of ${key.slice("cameras.".length, key.lastIndexOf("."))}`
  : key.startsWith("mqtt") ? "the broker's password" : key === "token" ? "the page's token" : "the camera's password";

const Restored = ({time, missing, earlier}) => html`
  <${Notice} id="restored">
    The site is as it was on ${new Date(time * 1000).toLocaleString()}.
    ${earlier && ` What it replaced is in the folder ${earlier}.`}
    ${missing.length > 0 && ` Give ${[...new Set(missing.map(secretOf))].join(", and ")} again, as the backup has no secrets.`}
  <//>`;

/** It must stay mounted when the first camera comes, as a restore brings that, and its outcome is shown here. */
export function Backup({site}) {
  const [file, setFile] = useState(), [outcome, setOutcome] = useState(), hasSite = site.cameras.length > 0;
  function choose({target}) {
    setFile(target.files[0]);
    target.value = "";
  }
  return html`
    <section class="card narrow" aria-label="Backup">
      <h2>Backup</h2>
      <p class="muted">One file holds the settings, the models, the labelled pictures and the history.</p>
      ${outcome && html`<${Restored} ...${outcome}/>`}
      ${hasSite && html`<${Download}/>`}
      <div class="fields"><label>Restore a backup<input type="file" accept=".zip,application/zip" onChange=${choose}/></label></div>
      ${file && html`<${Restoring} file=${file} replaces=${hasSite} close=${() => setFile()} done=${setOutcome}/>`}
    </section>`;
}
