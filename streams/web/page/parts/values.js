// Setting up a camera's values, by picking their regions.
import {post} from "../api.js";
import {html, useState} from "../lib.js";
import {recipeOf} from "../words.js";
import {boxStyle, Live} from "./live.js";
import {Dialog, useAction} from "./states.js";
import {tell} from "./toast.js";

const NEW = {name: "", count: null, regions: [], digits: [], decimals: 0, rising: true};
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
    <div class="pills" role="group" aria-label="Regions">${regions.map(({name}) => html`<button ...${shared(name)}>${place(name)}${name}</button>`)}</div>`;
}

const MeterFields = ({value}) => html`
  <div class="pair">
    <label>Decimals<input name="decimals" type="number" min="0" max="12" required defaultValue=${value.decimals}/></label>
    <label>Unit<input name="unit" list="units" defaultValue=${value.unit} autocapitalize="off"/></label>
    <label>Device class<input name="device_class" list="device-classes" defaultValue=${value.device_class} autocapitalize="off"/>
      <small>For Home Assistant. Give water or gas for a meter in m³.</small>
    </label>
    <label>Most in an hour<input name="max_rate" type="number" min="0" step="any" defaultValue=${value.max_rate}/>
      <small>Optional. It doubts a faster rise.</small>
    </label>
  </div>
  <label class="check"><input name="rising" type="checkbox" defaultChecked=${value.rising}/>It only rises, unlike a thermometer.</label>
  <${Choices} id="units" of=${UNITS}/><${Choices} id="device-classes" of=${DEVICE_CLASSES}/>`;

function Form({camera, models, value, close}) {
  const isNew = value === NEW, [isMeter, setMeter] = useState(value.digits.length > 0);
  const [picked, pick] = useState([...value.digits, ...value.regions]), {run, busy, trouble} = useAction();
  const counted = camera.regions.filter(({name}) => !picked.length || picked.includes(name));
  const classes = new Set(counted.flatMap(({model}) => models.find(({id}) => id === model).classes.map(({name}) => name)));
  const send = (route, fields, event) => run(async () => {
    await post(route, {camera: camera.name, name: value.name, ...fields});
    tell("Saved. The cameras start again in a moment.");
    close();
  }, event);
  function submit(event) {
    const typed = Object.fromEntries([...new FormData(event.target)].map(([key, text]) => [key, text.trim() || null]));
    const own = isMeter ? {digits: picked, rising: Boolean(typed.rising)} : {regions: picked, unit: value.unit, device_class: value.device_class};
    send("value", {...typed, ...own, new: isNew}, event);
  }
  return html`
    <${Dialog} title=${isNew ? "Add a value" : `The value ${value.name}`} close=${close}>
      <form class="fields value-form" onSubmit=${submit}>
        ${isNew && html`
          <div class="pills">
            <button type="button" aria-pressed=${!isMeter} onClick=${() => setMeter(false)}>A count</button>
            <button type="button" aria-pressed=${isMeter} onClick=${() => setMeter(true)}>A meter</button>
          </div>
          <label>Value's name<input name="name" required placeholder=${isMeter ? "water" : "free-bays"} autocapitalize="off"/></label>`}
        <p class="muted">${isMeter ? "Pick its digits in order, the highest place first." : "Pick the regions to count, or none to count all that have the class."}</p>
        <${Picker} camera=${camera} picked=${picked} pick=${pick} ordered=${isMeter}/>
        ${isMeter ? html`<${MeterFields} value=${value}/>` : html`
          <label>Class to count
            <select name="count" required>${[...new Set([value.count, ...classes])].filter(Boolean).map(name => html`<option key=${name} value=${name}>${name}</option>`)}</select>
          </label>`}
        ${trouble}
        <div class="row">
          <button class="primary" disabled=${busy || (isMeter && !picked.length)}>Save value</button>
          ${!isNew && html`<button type="button" class="danger" disabled=${busy} onClick=${() => send("remove-value", {})}>Delete value</button>`}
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
        <button key=${value.name} onClick=${() => choose(value)}>${value.name} <small>${recipeOf(value)}</small></button>`)}
    </div>
    ${chosen && html`<${Form} camera=${camera} models=${models} value=${chosen} close=${() => choose()}/>`}`;
}
