// Images from the person's own computer, one class at a time or as class folders.
import {upload} from "../api.js";
import {html, useEffect, useRef, useState} from "../lib.js";
import {count} from "../words.js";
import {Bar, ClassButtons} from "./classes.js";
import {sendLabels} from "./correct.js";
import {Dialog, Notice, Progress} from "./states.js";
import {tell} from "./toast.js";

const MOST_BYTES = 25e6;

/** Each file's class is its folder's name. Of Frigate's folders, only `dataset` has labels. */
function sorted(files) {
  const partsOf = file => file.webkitRelativePath.split("/");
  const visible = files.filter(file => !partsOf(file).some(part => /^[.@]|^__MACOSX$/.test(part)));
  const dataset = visible.filter(file => partsOf(file).at(-3) === "dataset");
  return (dataset.length ? dataset : visible).map(file => ({file, label: partsOf(file).at(-2)}));
}

function Sending({model, chosen: {files, folders}, close, changed}) {
  const [{done, failures}, setProgress] = useState({failures: []}), labelled = folders ? sorted(files) : [];
  const cancelled = useRef(false);
  useEffect(() => () => cancelled.current = true, []);
  async function send(all) {
    const undo = {}, failures = [];
    for (const [done, {file, label}] of all.entries()) {
      if (cancelled.current) break;
      setProgress({done: done / all.length, failures});
      try {
        if (file.size > MOST_BYTES) throw new Error(`${file.name} is over ${MOST_BYTES / 1e6} MB.`);
        const [[id, before]] = Object.entries((await upload("upload", {model: model.id, name: file.name, label}, file)).undo);
        if (!(id in undo)) undo[id] = before;
      } catch (error) {
        failures.push(error.message);
      }
    }
    changed();
    const added = Object.keys(undo).length, ending = cancelled.current ? ` of the ${all.length} before you cancelled` : "";
    tell(`Added ${count(added, "picture")}${ending}.`, added > 0 && (() => sendLabels(model, undo).finally(changed)));
    if (cancelled.current) return;
    if (failures.length) setProgress({done: 1, failures});
    else close();
  }
  const names = [...new Set(labelled.map(({label}) => label))], sizeOf = name => labelled.filter(x => x.label === name).length;
  const choice = () => folders ? html`
    <ul class="bars">${names.map(name => html`
      <${Bar} model=${model} label=${name} share=${sizeOf(name) / labelled.length}>${sizeOf(name)}<//>`)}</ul>
    ${labelled.length < files.length && html`<p class="muted">
      Left out: ${count(files.length - labelled.length, "file")}, hidden or outside the class folders.</p>`}
    <button class="primary" disabled=${!labelled.length} onClick=${() => send(labelled)}>Import ${count(labelled.length, "file")}</button>
  ` : html`
    <p>Which class do they show?</p>
    <${ClassButtons} model=${model} choose=${label => send(files.map(file => ({file, label})))}/>`;
  return html`
    <${Dialog} title=${folders ? "Import class folders" : `Upload ${count(files.length, "image")}`} close=${close}>
      ${done === undefined ? choice() : done < 1 ? html`<${Progress} done=${done} total=${1}>Uploading<//>` : html`
        <${Notice} kind="bad">Not added: ${count(failures.length, "file")}.<//>
        <ul>${failures.map(text => html`<li>${text}</li>`)}</ul>
        <button onClick=${close}>Close</button>`}
    <//>`;
}

export function Upload({model, changed}) {
  const [chosen, setChosen] = useState(), images = useRef(), folder = useRef();
  const picked = folders => ({target}) => {
    if (target.files.length) setChosen({files: [...target.files], folders});
    target.value = "";
  };
  return html`
    <button onClick=${() => images.current.click()} title="Each up to 25 MB">Upload</button>
    <button onClick=${() => folder.current.click()} title="A folder for each class, as Frigate keeps them">Import folders</button>
    <input hidden ref=${images} type="file" accept="image/*" multiple onChange=${picked(false)}/>
    <input hidden ref=${folder} type="file" webkitdirectory onChange=${picked(true)}/>
    ${chosen && html`<${Sending} model=${model} chosen=${chosen} changed=${changed} close=${() => setChosen()}/>`}`;
}
