// Labelling many pictures at once. What is in view changes only when the person asks, so nothing moves under a finger.
import {pictureOf, useAnswer} from "../api.js";
import {html, useEffect, useRef, useState} from "../lib.js";
import {Chip, ClassButtons, ForModel} from "../parts/classes.js";
import {giveLabel} from "../parts/correct.js";
import {Empty, Loading, Notice, useAction} from "../parts/states.js";
import {canUndo, undoLast} from "../parts/toast.js";
import {Upload} from "../parts/upload.js";
import {link} from "../route.js";
import {count, when} from "../words.js";

const PAGE = 60; // pictures of a group, at first

function Group({model, title, hint, pictures, selected, setSelected}) {
  const [room, setRoom] = useState(PAGE), anchor = useRef(0), ids = pictures.slice(0, room).map(({id}) => id);
  const mark = (some, on) => setSelected(last => on ? [...new Set([...last, ...some])] : last.filter(id => !some.includes(id)));
  const all = ids.every(id => selected.includes(id));
  function clicked(event, index) {
    const from = event.shiftKey ? anchor.current : index;
    mark(ids.slice(Math.min(from, index), Math.max(from, index) + 1), !selected.includes(ids[index]));
    anchor.current = index;
  }
  function pressed({key, target}) {
    ({ArrowLeft: target.previousElementSibling, ArrowRight: target.nextElementSibling})[key]?.focus();
  }
  return html`
    <section class="card group">
      <div class="heading">
        <h2>${title}</h2><span class="muted">${hint ?? count(pictures.length, "picture")}</span>
        <div class="row"><button class="quiet" onClick=${() => mark(ids, !all)}>${all ? "Select none" : "Select all"}</button></div>
      </div>
      <div class="tiles" onKeyDown=${pressed}>${pictures.slice(0, room).map(({id, region, time}, index) => html`
        <button key=${id} class="tile" aria-pressed=${selected.includes(id)} title=${[region, when(time)].filter(Boolean).join(", ")}
          tabindex=${index ? -1 : 0} onClick=${event => clicked(event, index)}>
          <img src=${pictureOf(model, id, 256)} alt="" loading="lazy"/>
        </button>`)}
      </div>
      ${pictures.length > room && html`<button class="quiet" onClick=${() => setRoom(room + PAGE)}>Show more</button>`}
    </section>`;
}

function groupsOf(model, {groups, examples}, labels, tab) {
  const labelOf = ({id, label}) => id in labels ? labels[id] : label;
  const all = [...groups.flatMap(({pictures}) => pictures), ...examples];
  const waiting = [...groups, {withdrawn: true, pictures: examples}].map(({audit, guess, withdrawn, pictures}, index) => ({
    key: index,
    title: withdrawn ? "No longer labelled" : audit ? "Spot checks" : guess ? html`Perhaps <${Chip} model=${model} label=${guess}/>` : `Group ${index + 1}`,
    hint: audit ? "Random pictures, which measure the accuracy" : undefined,
    pictures: pictures.filter(picture => labelOf(picture) === null),
  }));
  const byModel = picture => Boolean(picture.by_model) && !(picture.id in labels);
  const labelled = [false, true].flatMap(answered => model.classes.map(({name}) => ({
    key: `${answered} ${name}`,
    title: html`<${Chip} model=${model} label=${name}/>`,
    hint: answered ? "Labelled by the teacher model. A label from you overrules it" : undefined,
    pictures: all.filter(picture => labelOf(picture) === name && byModel(picture) === answered),
  })));
  return (tab === "waiting" ? waiting : labelled).filter(({pictures}) => pictures.length);
}

function Pictures({model}) {
  const [loads, setLoads] = useState(0), reload = () => setLoads(last => last + 1);
  const {data, error} = useAnswer("pictures", {model: model.id}, 0, [loads, model.running]);
  const [labels, setLabels] = useState({}), [selected, setSelected] = useState([]), [tab, setTab] = useState("waiting");
  const {run, busy, trouble} = useAction(), groups = data ? groupsOf(model, data, labels, tab) : [];
  const shown = groups.flatMap(({pictures}) => pictures).length, more = tab === "waiting" ? model.waiting - shown : 0;
  useEffect(() => {
    setLabels({});
    setSelected([]);
  }, [data]);
  useEffect(() => {
    if (data && more > 0 && !shown) reload();
  }, [more, shown]);
  const give = label => run(async () => {
    await giveLabel(model, selected, label, changed => setLabels(last => ({...last, ...changed})));
    setSelected([]);
  });
  const tabButton = (name, title) => html`
    <button aria-pressed=${tab === name} onClick=${() => [setTab(name), setSelected([])]}>${title}</button>`;
  const examples = model.classes.reduce((sum, {examples}) => sum + examples, 0);
  return html`
    <div class="heading">
      <div class="pills">${tabButton("waiting", `To label (${model.waiting})`)}${tabButton("labelled", `Labelled (${examples})`)}</div>
      <div class="row">
        <button class=${more > 0 ? "accent" : ""} onClick=${reload}>${more > 0 ? `Show ${more} new` : "Refresh"}</button>
        <${Upload} model=${model} changed=${reload}/>
      </div>
    </div>
    ${error && html`<${Notice} kind="bad">${error}<//>`}
    ${!data && !error && html`<${Loading}/>`}
    ${groups.map(group => html`<${Group} ...${{...group, model, selected, setSelected}}/>`)}
    ${data && !groups.length && (tab === "waiting" ? html`
      <${Empty} title="Nothing is waiting">Pictures appear here as the camera sees something new. Show it each thing that you want it to know.<//>` : html`
      <${Empty} title="Nothing is labelled yet">Choose some pictures under To label, or upload your own.<//>`)}
    <div class="dock ${selected.length ? "" : "idle"}" role="group" aria-label="Label the selection">
      ${trouble}
      <p>${selected.length ? html`<b>${selected.length} selected.</b> Which class?` : "Select pictures, then choose their class."}</p>
      <${ClassButtons} model=${model} choose=${give} disabled=${busy || !selected.length}/>
      <div class="row">
        ${tab === "labelled" && html`<button class="danger" disabled=${!selected.length} onClick=${() => give(null)}>Remove label</button>`}
        ${canUndo() && html`<button class="quiet" onClick=${undoLast}>Undo</button>`}
        ${model.trained && html`<a class="button primary" href=${link("watch")}>Watch it work</a>`}
      </div>
    </div>`;
}

export const Label = props => html`<${ForModel} ...${props} screen="label" title="Label" Body=${Pictures}/>`;
