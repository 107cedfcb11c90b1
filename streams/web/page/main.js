// The frame around the screens.
import {html, render, useEffect} from "./lib.js";
import {Loading, Notice} from "./parts/states.js";
import {Toast} from "./parts/toast.js";
import {LostView} from "./parts/view.js";
import {link, useRoute} from "./route.js";
import {Label} from "./screens/label.js";
import {Region} from "./screens/region.js";
import {Setup} from "./screens/setup.js";
import {Value} from "./screens/value.js";
import {Watch} from "./screens/watch.js";
import {useSite} from "./site.js";
import {total, when} from "./words.js";

const SCREENS = {watch: Watch, region: Region, value: Value, label: Label, setup: Setup};

function Tabs({site, screen, model}) {
  const teachable = site.can_edit || site.models.some(model => model.teachable);
  const tabs = [
    ["watch", "Watch"],
    teachable && ["label", "Teach", total(site.models.map(model => model.waiting))],
    site.can_edit && ["setup", "Set up"],
  ].filter(Boolean);
  const current = ["region", "value"].includes(screen) ? "watch" : screen;
  return tabs.length > 1 && html`<nav aria-label="Screens">${tabs.map(([name, title, waiting]) => html`
    <a href=${link(name, {model})} aria-current=${name === current ? "page" : null}>
      ${title}${waiting > 0 && html`<span class="badge" title="Pictures that wait for a label">${waiting}</span>`}
    </a>`)}</nav>`;
}

function App() {
  const {site, lost, at} = useSite(), route = useRoute();
  const screen = Object.hasOwn(SCREENS, route.screen) ? route.screen : "watch", Screen = SCREENS[screen];
  useEffect(() => {
    if (site?.can_edit && !site.cameras.length && !route.screen) location.replace(link("setup"));
  }, [Boolean(site)]);
  return html`
    <header>
      <a class="brand" href=${link("watch")}><img src="page/icon.svg" alt=""/>edgeunidg</a>
      ${site && html`<${Tabs} site=${site} screen=${screen} model=${route.fields.model}/>`}
    </header>
    <main class=${lost ? "stale" : ""}>
      ${lost && html`<${Notice} kind="bad" id="connection">${lost}${at && ` Nothing here is newer than ${when(at / 1000)}.`}<//>`}
      ${site?.trouble && html`<${Notice} kind="bad">${site.trouble}<//>`}
      ${site?.cameras.map(camera => html`<${LostView} key=${camera.name} camera=${camera} site=${site}/>`)}
      ${site ? html`<${Screen} key=${screen} site=${site} fields=${route.fields}/>` : !lost && html`<${Loading}/>`}
    </main>
    <${Toast}/>`;
}

render(html`<${App}/>`, document.body);
