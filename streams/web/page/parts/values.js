// Setting up a camera's values, by picking their regions.
import {html, useState} from "../lib.js";
import {recipeOf} from "../words.js";
import {Deletion, edit} from "./edit.js";
import {boxStyle, Live} from "./live.js";
import {Dialog, Field, useAction} from "./states.js";

const NEW = {title: "", count: null, regions: [], digits: [], decimals: 0, rising: true};
const UNITS = ["m³", "L", "gal", "ft³", "kWh", "°C", "°F", "bar", "kg", "%"];
const DEVICE_CLASSES = ["water", "gas", "energy", "temperature", "humidity", "pressure", "weight"];

const Choices = ({id, of}) => html`<datalist id=${id}>${of.map(choice => html`<option value=${choice}/>`)}</datalist>`;

function Picker({camera, picked, pick, ordered}) {
  const regions = camera.regions.filter(({name}) => name);
  const shared = name => ({
    key: name, type: "button", "aria-pressed": picked.includes(name),
    onClick: () => pick(picked.includes(name) ? picked.filter(other => other !== name) : [...picked, name]),
  });
  const place = name => ordered && picked.includes(name) && html`<span class="place" aria-hidden="true">${picked.indexOf(name) + 1}</span>`;
  return html`
    <${Live} camera=${camera}>${regions.map(({name, box}) => box && html`
      <button ...${shared(name)} class="box editable" style=${boxStyle(box)} tabindex="-1" aria-hidden="true">${place(name)}</button>`)}
    <//>
    <div class="pills" role="group" aria-label="Regions">${regions.map(({name, title}) => html`<button ...${shared(name)}>${place(name)}${title}</button>`)}</div>`;
}

const MeterFields = ({value, action}) => html`
  <div class="pair">
    <${Field} action=${action} name="decimals" label="Decimals" type="number" min="0" max="12" required defaultValue=${value.decimals}/>
    <${Field} action=${action} name="unit" label="Unit" list="units" defaultValue=${value.unit} autocapitalize="off"/>
    <${Field} action=${action} name="device_class" label="Device class" list="device-classes" defaultValue=${value.device_class}
      autocapitalize="off" hint="For Home Assistant. Give water or gas for a meter in m³."/>
    <${Field} action=${action} name="max_rate" label="Most in an hour" type="number" min="0" step="any" defaultValue=${value.max_rate}
      hint="Optional. It doubts a faster rise."/>
  </div>
  <label class="check"><input name="rising" type="checkbox" defaultChecked=${value.rising}/>It only rises, unlike a thermometer.</label>
  <${Choices} id="units" of=${UNITS}/><${Choices} id="device-classes" of=${DEVICE_CLASSES}/>`;

function Form({camera, models, value, close}) {
  const isNew = value === NEW, [isMeter, setMeter] = useState(value.digits.length > 0), [deleting, setDeleting] = useState(false);
  const [picked, pick] = useState([...value.digits, ...value.regions]), action = useAction();
  const counted = camera.regions.filter(({name}) => !picked.length || picked.includes(name));
  const classes = new Set(counted.flatMap(({model}) => models.find(({id}) => id === model).classes.map(({name}) => name)));
  const which = {camera: camera.name, value: value.name, revision: value.revision};
  function submit(event) {
    const typed = Object.fromEntries([...new FormData(event.target)].map(([key, text]) => [key, text.trim() || undefined]));
    const own = isMeter ? {digits: picked, rising: Boolean(typed.rising)} : {regions: picked, unit: value.unit, device_class: value.device_class};
    const change = {do: isNew ? "add-value" : "change-value", ...which, ...typed, ...own, name: typed.name ?? ""};
    action.run(async job => await edit(job, [change], `Saved ${typed.name}.`) && close(), event);
  }
  if (deleting) return html`<${Deletion} what=${value.title} changes=${[{do: "delete-value", ...which}]} close=${close}/>`;
  return html`
    <${Dialog} title=${isNew ? "Add a value" : `The value ${value.title}`} action=${action} close=${close}>
      <form class="fields value-form" onSubmit=${submit}>
        ${isNew && html`
          <div class="pills">
            <button type="button" aria-pressed=${!isMeter} onClick=${() => setMeter(false)}>A count</button>
            <button type="button" aria-pressed=${isMeter} onClick=${() => setMeter(true)}>A meter</button>
          </div>`}
        <${Field} action=${action} name="name" label="Value's name" required defaultValue=${value.title} placeholder=${isMeter ? "Water" : "Free bays"}/>
        <p class="muted">${isMeter ? "Pick its digits in order, the highest place first." : "Pick the regions to count, or none to count all that have the class."}</p>
        <${Picker} camera=${camera} picked=${picked} pick=${pick} ordered=${isMeter}/>
        ${isMeter ? html`<${MeterFields} value=${value} action=${action}/>` : html`
          <${Field} action=${action} name="count" label="Class to count" required>
            ${[...new Set([value.count, ...classes])].filter(Boolean).map(name => html`<option key=${name} value=${name}>${name}</option>`)}
          <//>`}
        ${action.trouble}
        <div class="row">
          <button class="primary" disabled=${action.busy || (isMeter && !picked.length)}>Save value</button>
          ${!isNew && html`<button type="button" class="danger" disabled=${action.busy} onClick=${() => setDeleting(true)}>Delete value</button>`}
        </div>
      </form>
    <//>`;
}

export function Values({camera, models}) {
  const [chosen, choose] = useState();
  return camera.regions.length > 0 && html`
    <h3>Values</h3>
    ${!camera.values.length && html`<p class="muted">A value joins regions into one number, such as the free bays or a meter's reading.</p>`}
    <div class="pills">
      <button class="accent" onClick=${() => choose(NEW)}>+ Add a value</button>
      ${camera.values.map(value => html`
        <button key=${value.name} onClick=${() => choose(value)}>${value.title} <small>${recipeOf(value)}</small></button>`)}
    </div>
    ${chosen && html`<${Form} camera=${camera} models=${models} value=${chosen} close=${() => choose()}/>`}`;
}
