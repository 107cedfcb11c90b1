// A camera's regions, as a draft until it is saved.
import {post} from "../api.js";
import {html, useEffect, useRef, useState} from "../lib.js";
import {link} from "../route.js";
import {Boxes} from "./boxes.js";
import {useAction} from "./states.js";
import {tell} from "./toast.js";

const NEW = "new:";
let serial = 0;

function savedRegions(camera, models) {
  return camera.regions.filter(({name}) => name).map(({name, box, model, classes}) => (
    {key: `saved:${name}`, was: name, name, box, model: models.find(({id}) => id === model).path, classes: classes.join(", ")}
  ));
}

/** Rounded down, so that no box comes to reach outside the frame. */
const cropOf = box => box.map(share => Math.floor(1e4 * share) / 1e4);

function Fields({region, regions, files, change, remove}) {
  const name = useRef(), sharing = model => regions.filter(other => other.model === model && other !== region);
  useEffect(() => {
    if (!region.was && region.key === `drawn:${serial}` && matchMedia("(hover)").matches) name.current.select();
  }, []);
  const own = region.model.startsWith(NEW) && !sharing(region.model).length ? region.model : NEW + region.key;
  const titleOf = model => sharing(model).length ? `The same as ${sharing(model)[0].name}` : model === own ? "A new model" : model || (region.classes ? "Its own examples" : "ImageNet");
  const choices = [...new Set([own, ...regions.map(({model}) => model), ...files])];
  const chooseModel = ({target: {value: model}}) => change(region.key, {model, classes: sharing(model)[0]?.classes ?? ""});
  return html`
    <div class="fields">
      <label>Region's name<input ref=${name} value=${region.name} onInput=${event => change(region.key, {name: event.target.value})}/></label>
      <label>Model
        <select value=${region.model} onChange=${chooseModel}>${choices.map(model => html`<option value=${model}>${titleOf(model)}</option>`)}</select>
        <small>Regions that show the same kind of thing can share one.</small>
      </label>
      <label>Classes
        <input value=${region.classes} placeholder="open, closed"
          onInput=${event => change([region, ...sharing(region.model)].map(({key}) => key), {classes: event.target.value})}/>
        <small>What it can show, with commas between.</small>
      </label>
      <button class="danger" onClick=${() => remove(region.key)}>Delete region</button>
    </div>`;
}

export function Regions({camera, models, files}) {
  const saved = savedRegions(camera, models), [draft, setDraft] = useState(), [selected, select] = useState();
  const [sent, setSent] = useState(false), {run, busy, trouble} = useAction(), regions = draft ?? saved;
  const region = regions.find(({key}) => key === selected);
  // The draft stays in view until the site has taken it up.
  useEffect(() => {
    if (!sent) return;
    const timer = setTimeout(() => {
      setDraft();
      setSent(false);
    }, sent === JSON.stringify(saved) ? 8000 : 0);
    return () => clearTimeout(timer);
  }, [sent, JSON.stringify(saved)]);

  const edit = how => !sent && setDraft(last => how(last ?? saved));
  const change = (keys, fields) => edit(all => all.map(one => [keys].flat().includes(one.key) ? {...one, ...fields} : one));
  const remove = key => edit(all => all.filter(one => one.key !== key));
  function add(box) {
    const key = `drawn:${++serial}`, {model = NEW + key, classes = "", name: last = "region-0"} = regions.at(-1) ?? {};
    const [, stem, digits] = last.match(/^(.*?)(\d+)$/) ?? [null, `${last}-`, "1"];
    let number = Number(digits), name;
    do name = stem + String(++number).padStart(digits.length, "0"); while (regions.some(one => one.name === name));
    edit(all => [...all, {key, name, box, moved: true, model, classes}]);
    select(key);
  }
  async function save() {
    await post("regions", {camera: camera.name, regions: regions.map(({name, was, box, moved, model, classes}) => (
      {name: name.trim(), was, model, crop: moved ? cropOf(box) : null, classes: classes.split(",").map(x => x.trim()).filter(Boolean)}
    ))});
    setSent(JSON.stringify(saved));
    select();
    tell("Saved. The cameras start again in a moment.");
  }
  const untrained = models.find(model => model.camera === camera.name && !model.trained);
  return html`
    <div class="split">
      <${Boxes} ...${{camera, regions, selected, select, add, change, remove}}/>
      <div class="side">
        ${!region && html`<p class="muted">${regions.length
          ? "Choose a region to change it, or drag on the picture to draw another."
          : "Drag on the picture to draw a box around the thing that you want to know about, such as a gate."}</p>`}
        <div class="pills">
          <button class="accent" onClick=${() => add([0.35, 0.35, 0.3, 0.3])}>+ Add a region</button>
          ${regions.map(({key, name}) => html`<button key=${key} aria-pressed=${key === selected} onClick=${() => select(key)}>${name}</button>`)}
        </div>
        ${region && html`<${Fields} key=${region.key} ...${{region, regions, files, change, remove}}/>`}
        ${trouble}
        ${draft && !sent && html`<div class="row">
          <button class="primary" disabled=${busy} onClick=${() => run(save)}>Save regions</button>
          <button onClick=${() => setDraft()}>Discard changes</button>
        </div>`}
        ${!draft && untrained && html`<a class="button primary" href=${link("label", {model: untrained.id})}>Next: label pictures</a>`}
      </div>
    </div>`;
}
