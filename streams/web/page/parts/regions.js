// Setting up a camera's regions: one by one, as copies, or as a row.
import {html, useState} from "../lib.js";
import {link} from "../route.js";
import {refresh} from "../site.js";
import {count} from "../words.js";
import {addsToSelection, Boxes} from "./boxes.js";
import {changed, changesOf, copies, NEW_MODEL, newKey, regionsOf, useDraft, without} from "./draft.js";
import {Deletion, edit} from "./edit.js";
import {beside, row} from "./geometry.js";
import {RegionFields} from "./region_fields.js";
import {Notice, Progress, useAction} from "./states.js";

const ROW = 5, LONGEST_ROW = 100;
const keysOf = regions => regions.map(({key}) => key);
const named = regions => regions.length === 1 ? regions[0].title : count(regions.length, "region");

function RowFields({length, lean, lay, done}) {
  const [typed, type] = useState(length), fits = number => Number.isInteger(number) && number >= 2 && number <= LONGEST_ROW;
  function typing({target: {value}}) {
    type(value);
    if (fits(Number(value))) lay(Number(value), lean);
  }
  return html`
    <form class="fields" onSubmit=${event => (event.preventDefault(), done())}>
      <p>Drag the last box to the row's far end, and fit its size with the round handle. Those between follow.</p>
      <label>Regions in the row<input type="number" required min="2" max=${LONGEST_ROW} value=${typed} onInput=${typing}/></label>
      <label>Spacing<input type="range" min="-1.5" max="1.5" step="0.02" value=${lean} onInput=${event => lay(length, Number(event.target.value))}/>
        <small>Slide it until the boxes in the middle fit.</small>
      </label>
      <button class="primary">Finish row</button>
    </form>`;
}

/** Another tab, or the site file, has changed a region that the draft changes too. */
const Conflict = ({error, keep, drop}) => html`
  <${Notice} kind="bad">${error.message}<//>
  <div class="row">${keep && html`<button onClick=${keep}>Keep my change</button>`}<button onClick=${drop}>Drop my change</button></div>`;

export function Regions({camera, models, files}) {
  const {draft, set, back, clear} = useDraft(camera), regions = regionsOf(camera, draft), action = useAction();
  const [picked, pick] = useState([]), [several, setSeveral] = useState(false), [drawn, setDrawn] = useState();
  const [rowKeys, setRow] = useState([]), [lean, setLean] = useState(0), [deleting, setDeleting] = useState();
  const find = key => regions.find(region => region.key === key);
  const chosen = picked.map(find).filter(Boolean), selected = keysOf(chosen), inRow = rowKeys.length > 0 && rowKeys.every(find);

  function select(keys) {
    pick(keys);
    if (!keys.length || keys.some(key => key !== rowKeys[0] && key !== rowKeys.at(-1))) setRow([]);
  }
  const choose = (key, adding) => select(!adding ? [key] : selected.includes(key) ? selected.filter(other => other !== key) : [...selected, key]);
  const change = (some, fields, run) => set(changed(draft, some.map(region => [region, fields])), run);
  function placed(boxes) {
    const all = new Map(boxes), [first, last] = [rowKeys[0], rowKeys.at(-1)];
    if (inRow && (all.has(first) || all.has(last))) {
      row(...[first, last].map(key => all.get(key) ?? find(key).box), rowKeys.length, lean).forEach((box, index) => index && all.set(rowKeys[index], box));
    }
    return changed(draft, [...all].map(([key, box]) => [find(key), {box}]));
  }
  function place(boxes) {
    set(placed(boxes));
    select([...boxes.keys()].filter(key => find(key)));
  }
  function append(added) {
    set(changed(draft, added));
    select(added.map(([{key}]) => key));
  }
  function add(box) {
    const added = copies([regions.at(-1) ?? {title: "Region 0", model: NEW_MODEL + newKey()}], [box], regions);
    append(added);
    setDrawn(added[0][0].key);
    setSeveral(false);
  }
  function layRow(first, lastBox, length, lean = 0, old = []) {
    const others = regions.filter(({key}) => !old.includes(key));
    const added = copies(Array(length - 1).fill(first), row(first.box, lastBox, length, lean).slice(1), others);
    set(changed(without(draft, old), added), `${first.key} row`);
    setRow([first.key, ...added.map(([{key}]) => key)]);
    setLean(lean);
    pick([added.at(-1)[0].key]);
    setSeveral(false);
  }
  const copy = () => append(copies(chosen, beside(chosen.map(({box}) => box)), regions));
  const remove = () => chosen.some(({id}) => id) ? setDeleting(chosen) : set(without(draft, selected));
  const reset = () => [clear, action.clear, () => select([]), () => setSeveral(false)].forEach(step => step());
  const save = () => action.run(async job => {
    try {
      if (await edit(job, changesOf(camera, draft), `Saved ${count(draft.size, "region")}.`)) reset();
    } catch (error) {
      if (error.status === 409) await refresh(); // so that a change is kept or dropped against the region as it now is
      const key = [...draft.keys()][error.change];
      if (find(key)) select([key]);
      throw Object.assign(error, {key, field: `${key} ${error.field}`});
    }
  });
  const settle = next => () => {
    set(next);
    action.clear();
  };
  function pressed(event) {
    const command = (event.ctrlKey || event.metaKey) && {z: back, a: () => select(keysOf(regions)), d: placeable && copy}[event.key];
    const act = command || (chosen.length > 0 && {Delete: remove, Backspace: remove, Escape: () => select([])}[event.key]);
    if (!act || event.target.closest("input, select, dialog")) return;
    event.preventDefault();
    event.stopPropagation();
    act();
  }

  const {error} = action, placeable = chosen.length > 0 && chosen.every(({box}) => box), clashing = error?.status === 409 && draft.has(error.key);
  const starting = models.some(model => !model.running) && camera.state !== "down" && camera.state !== "lost";
  const untrained = models.find(model => model.running && !model.trained);
  return html`
    <div class="split editor" tabindex="-1" onKeyDown=${pressed}>
      <div class="side" inert=${action.busy}>
        <${Boxes} ...${{camera, regions, selected, several, select, choose, add, place}} arrange=${boxes => regionsOf(camera, placed(boxes))}/>
        <div class="row compact tools">
          <button class="accent" aria-label="Add a region" onClick=${() => add([0.4, 0.4, 0.2, 0.2])}>+ Region</button>
          <button disabled=${!placeable} onClick=${copy}>Copy</button>
          <button disabled=${!placeable || chosen.length > 1 || inRow} onClick=${() => layRow(chosen[0], beside([chosen[0].box], ROW - 1)[0], ROW)}>Make a row</button>
          <button class="danger" disabled=${!chosen.length} onClick=${remove}>Delete</button>
          <button disabled=${regions.length < 2} aria-pressed=${several} onClick=${() => setSeveral(!several)}>Select several</button>
          ${several && html`<button onClick=${() => select(chosen.length < regions.length ? keysOf(regions) : [])}>${chosen.length < regions.length ? "All" : "None"}</button>`}
        </div>
      </div>
      <div class="side">
        <div class="side" inert=${action.busy}>
          ${inRow ? html`
            <${RowFields} key=${rowKeys[0]} length=${rowKeys.length} lean=${lean} done=${() => select([])}
              lay=${(length, lean) => layRow(find(rowKeys[0]), find(rowKeys.at(-1)).box, length, lean, rowKeys.slice(1))}/>` : chosen.length > 0 ? html`
            ${chosen.length > 1 && html`<p><b>${named(chosen)} are selected.</b> Drag one of them to move them all.</p>`}
            <${RegionFields} key=${selected[0]} ...${{chosen, regions, models, files, action, change}} justDrawn=${drawn === selected[0] && !chosen[0].id}/>` : html`
            <p class="muted">${several ? "Tap the regions, or drag a frame around them." : regions.length
              ? "Choose a region to change it, or drag on the picture to draw another."
              : "Drag on the picture to draw a box around the thing that you want to know about, such as a gate."}</p>`}
          ${!inRow && regions.length > 0 && html`<div class="pills compact" role="group" aria-label="Regions">${regions.map(({key, title}) => html`
            <button key=${key} aria-pressed=${selected.includes(key)} onClick=${event => choose(key, several || addsToSelection(event))}>${title}</button>`)}
          </div>`}
        </div>
        ${starting && html`<${Progress}>Loading the model<//>`}
        ${!draft.size && untrained && html`<a class="button primary" href=${link("label", {model: untrained.id})}>Next: label pictures</a>`}
      </div>
    </div>
    ${draft.size > 0 && html`
      <div class="unsaved-bar" onKeyDown=${pressed}>
        ${clashing ? html`<${Conflict} error=${error} drop=${settle(without(draft, [error.key]))}
          keep=${find(error.key) && settle(changed(draft, [[find(error.key), {revision: camera.regions.find(({name}) => name === find(error.key).id)?.revision}]]))}/>` : action.trouble}
        <div class="row compact">
          <span>${draft.size} unsaved</span>
          <button disabled=${action.busy} onClick=${back}>Step back</button>
          <button disabled=${action.busy} onClick=${reset}>Discard</button>
          <button class="primary" aria-label="Save regions" disabled=${action.busy} onClick=${save}>Save</button>
        </div>
      </div>`}
    ${deleting && html`<${Deletion} what=${named(deleting)} close=${() => setDeleting()}
      changes=${deleting.filter(({id}) => id).map(({id, revision}) => ({do: "delete-region", camera: camera.name, region: id, revision}))}
      done=${() => {
        const rest = without(draft, keysOf(deleting));
        rest.size ? set(rest) : clear();
        select([]);
        setDeleting();
      }}/>`}`;
}
