// Downloading the whole site, and restoring it.
import {download, upload} from "../api.js";
import {html, useEffect, useRef, useState} from "../lib.js";
import {Dialog, Notice, Progress, useAction} from "./states.js";

function Download() {
  const {run, busy, trouble} = useAction();
  const submit = event => run(async job => {
    job.report("Gathering the site");
    const file = await download("backup", {secrets: event.target.elements.secrets.checked}, job);
    if (!file) return;
    const href = URL.createObjectURL(file);
    Object.assign(document.createElement("a"), {href, download: file.name}).click();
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
  const {run, busy, trouble} = useAction(), [sent, setSent] = useState(false), sending = useRef({});
  useEffect(() => () => Object.assign(sending.current, {cancelled: true}), []);
  const restore = () => run(async job => {
    sending.current = job;
    const outcome = await upload("restore", {}, file, (bytes, isLast) => {
      job.report("Uploading", bytes, file.size);
      setSent(isLast);  // from then on, it is too late to cancel
      return !job.cancelled;
    });
    if (outcome) done(outcome);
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
