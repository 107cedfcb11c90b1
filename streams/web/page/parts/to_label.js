// The pictures that wait for a label. New ones come only when the person asks, so that nothing moves under a finger.
import {useAnswer} from "../api.js";
import {html, useEffect, useState} from "../lib.js";
import {count, total} from "../words.js";
import {Chip} from "./classes.js";
import {Empty, Loading, Notice} from "./states.js";
import {Group} from "./tiles.js";

const sizeOf = groups => total(groups.map(({pictures}) => pictures.length));

function heading(model, {audit, guess, pictures}, number) {
  if (audit) return {name: "Spot checks", hint: "Drawn at random, to measure the accuracy"};
  const hint = count(pictures.length, "picture");
  return guess ? {name: `Perhaps ${guess}`, title: html`Perhaps <${Chip} model=${model} label=${guess}/>`, hint} : {name: `Group ${number}`, hint};
}

export function ToLabel({model, review, selection}) {
  const [loads, setLoads] = useState(0), reload = () => setLoads(last => last + 1), [spare, showSpare] = useState(false);
  const {data, error} = useAnswer("pictures", {model: model.id}, 0, [loads, model.trained]);
  const labelled = new Set(review.classes.flatMap(({examples}) => examples.map(({id}) => id)));
  let number = 0;
  const groups = (data?.groups ?? []).map(group => {
    const left = {...group, pictures: group.pictures.filter(({id}) => !labelled.has(id))};
    return {...left, ...heading(model, left, group.audit || group.guess ? 0 : ++number)};
  }).filter(({pictures}) => pictures.length);
  const asked = groups.filter(group => !group.spare), others = groups.filter(group => group.spare), more = model.waiting - sizeOf(asked);
  useEffect(() => {
    if (data && more > 0 && !groups.some(group => spare || !group.spare)) reload();
  }, [more, asked.length, Boolean(data)]);
  const shown = some => some.map(({name, title, hint, pictures}) => html`<${Group} key=${name} ...${{model, name, title, hint, pictures, selection}}/>`);
  if (error) return html`<${Notice} kind="bad">${error}<//>`;
  if (!data) return html`<${Loading}/>`;
  return html`
    ${asked.length ? html`
      <div class="heading waiting">
        <span class="muted">${count(sizeOf(asked), "picture")}, ${model.trained ? "most worth a label" : "grouped by likeness"}</span>
        <button class=${more > 0 ? "accent" : "quiet"} onClick=${reload}>${more > 0 ? `Show ${more} new` : "Refresh"}</button>
      </div>` : html`
      <${Empty} title="Nothing is waiting">Pictures appear here as the camera sees something new. Show it each thing that you want it to know.<//>`}
    ${shown(asked)}
    ${spare ? shown(others) : others.length > 0 && html`
      <button class="quiet" onClick=${() => showSpare(true)}>Show ${count(sizeOf(others), "other picture")} that it has seen</button>`}`;
}
