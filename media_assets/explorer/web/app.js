// The page as a whole: the sets, one set's tabs, and which branch or tag is shown.
const HAS_OVERVIEW = !GALLERY || GALLERY.sets.length > 1;
const overviewLink = () => link({ set: GALLERY && "" }, PLACE);
const setLink = (name) => link({ set: name }, PLACE);
const nameOf = (set) => (set.label ? `${set.label}: ${set.name}` : set.name);

const Failed = ({ count }) => count > 0 && html`<span class="badge removed">${counted(count)} failed</span>`;
const Changes = ({ counts }) =>
  ["added", "changed", "removed"]
    .filter((change) => counts[change])
    .map((change) => html`<span class="badge ${change}">${counted(counts[change])} ${change}</span>`);
const Notes = ({ notes = [] }) => notes.filter(Boolean).map((note) => html`<p class="note">${note}</p>`);

function SetCard({ set, address }) {
  const { data = {}, isCurrent, error } = useAnswer("summary", { ...pick(address, PLACE), set: set.name });
  const isSame = isCurrent && data.changes && !Object.keys(data.changes).length && !set.failed;
  const covers = data.covers?.map((card) => html`<${Frame} media=${card.media} size=${ROW_PIXELS} />`);
  const columns = data.columns?.slice(0, 14).map((name) => html`<span class="chip">${name}</span>`);
  const size = counted(set.count, set.kind === "table" ? "row" : "item") + (data.bytes ? `, ${bytes(data.bytes)}` : "");
  return html`
    <a class="set ${isSame ? "same" : ""}" href=${setLink(set.name)}>
      ${(covers ?? columns) && html`<div class="covers ${columns ? "columns" : ""}">${covers ?? columns}</div>`}
      <h2>${nameOf(set)}</h2>
      <p>${data.changes ? html`<${Changes} counts=${data.changes} />` : size} <${Failed} count=${set.failed} /></p>
      ${error && html`<span class="ma-error">${error}</span>`}
      ${set.version && html`<small>Version ${set.version}, ${moment(set.committed_at)}</small>`}
      ${set.inputs?.length > 0 && html`<small>From ${set.inputs.join(", ")}</small>`}
    </a>`;
}

function Compare({ store, address }) {
  if (GALLERY) return null;
  const places = (prefix) => store.places.map((at) => [at, prefix + at.replace(/^tag:/, "tag ")]);
  const version = (name, label) => html`
    <input type="number" min="1" placeholder="newest" aria-label=${label} title=${label} value=${address[name] ?? ""}
      onChange=${(event) => go(link({ [name]: event.target.value || null }, SET))} />`;
  return html`
    <div class="compare">
      <${Select} label="Branch or tag" value=${address.at ?? store.home} options=${places("")}
        onChange=${(at) => go(link({ at }, [...PLACE, "set"]))} />
      ${address.set && (address.version || address.base) && version("version", "Version")}
      <${Select} label="Compare with" value=${address.base ?? ""} none="Compare with…" options=${places("against ")}
        onChange=${(base) => go(link({ base: base || null }, ["at", "set", "version"]))} />
      ${address.set && address.base && version("base_version", "Version to compare with")}
    </div>`;
}

function Search({ store: { search }, address }) {
  if (!search || address.base || (address.set && address.set !== search.set)) return null;
  const find = submitted(({ text }) => go(link({ set: search.set, search: text.trim() || null }, ["at"])));
  return html`
    <form class="search" role="search" onSubmit=${find}>
      <input key=${address.search} name="text" type="search" aria-label="Search" defaultValue=${address.search}
        placeholder=${search.has_vectors ? "Search by words or meaning" : "Search the documents' words"} />
    </form>`;
}

function Overview(shown) {
  const { store, address } = shown;
  const nothing = address.base ? "No set differs." : "There are no sets yet. They appear here as they are built.";
  return html`
    <header class="top">
      <h1>${address.base ? "What differs" : GALLERY ? store.title : "All sets"}</h1>
      <${Search} ...${shown} /><${Compare} ...${shown} />
    </header>
    <div class="scrolling">
      <${Notes} notes=${store.notes} />
      <div class="sets">
        ${store.sets.map((set) => html`<${SetCard} key=${set.name + address.base} set=${set} address=${address} />`)}
      </div>
      ${!GALLERY && html`<p class="notice nothing">${nothing}</p>`}
    </div>`;
}

function History({ store, address }) {
  const { data = [], error } = useAnswer("history", pick(address, ["at", "set"]));
  const [most, setMost] = useState(200);
  function entry(commit, number) {
    const { version } = commit;
    const before = data[number + 1] && { base: address.at ?? store.home, base_version: data[number + 1].version };
    return html`
      <li>
        <a href=${link({ version }, ["at", "set"])}><b>Version ${version}</b></a>
        <span>${moment(commit.committed_at)}</span>
        <small>${commit.mode} by ${commit.producer ?? "upload"}, ${counted(commit.total)} in all</small>
        <span><${Changes} counts=${commit} /></span>
        ${before && html`<a class="button" href=${link({ version, ...before }, ["at", "set"])}>What changed</a>`}
      </li>`;
  }
  return html`
    <div class="scrolling">
      ${error && html`<${Notice} error=${error} />`}
      <ol class="history">${data.slice(0, most).map(entry)}</ol>
      ${data.length > most && html`<button onClick=${() => setMost(most * 5)}>Earlier versions</button>`}
    </div>`;
}

function SetView(shown) {
  const { store, address } = shown;
  const set = store.sets.find((each) => each.name === address.set) ?? { name: address.set };
  const tab = (name, text) => html`
    <a href=${link({ tab: name }, [...PLACE, "set", "version", "base_version"])}
      aria-current=${address.tab == name && !isFound(address) ? "page" : null}>${text}</a>`;
  const notes = [
    ...(store.notes ?? []),
    address.like && `Most like ${address.like}`,
    set.cards?.length < set.count && `This page holds the first ${counted(set.cards.length)} of ${counted(set.count)}.`,
  ];
  return html`
    <header class="top">
      ${HAS_OVERVIEW && html`<a class="button up" aria-label="All sets" href=${overviewLink()}>‹</a>`}
      <h1>${nameOf(set)}</h1>
      <nav class="tabs" aria-label="Views of this set">
        ${tab(null, address.base || set.changes ? "Changes" : "Contents")}
        ${set.failed > 0 && tab("failed", html`<${Failed} count=${set.failed} />`)}
        ${!GALLERY && tab("history", "History")}
      </nav>
      <${Search} ...${shown} /><${Compare} ...${shown} />
    </header>
    <${Notes} notes=${notes} />
    <${address.tab === "history" ? History : Browse} key=${encoded(pick(address, SET))} ...${shown} />`;
}

function Sidebar({ store, address }) {
  const entry = (set) => html`
    <a href=${setLink(set.name)} aria-current=${set.name === address.set ? "page" : null}>
      <span>${nameOf(set)}</span>
      ${set.failed > 0 && html`<span class="badge removed" title="${set.failed} failed">${counted(set.failed)}</span>`}
      <small>${counted(set.count)}</small>
    </a>`;
  return html`
    <nav class="sidebar" aria-label="Sets">
      <a class="home" href=${overviewLink()} title=${store.title}><b>All sets</b><small>${store.title}</small></a>
      ${store.sets.map(entry)}
    </nav>`;
}

function Views({ offline }) {
  const [, redraw] = useState();
  useListener(window, "hashchange", () => redraw({}));
  const address = here();
  if (GALLERY && !(HAS_OVERVIEW && GALLERY.sets[0].changes)) address.set ??= GALLERY.sets[0]?.name;
  document.title = [address.item, address.set, GALLERY ? GALLERY.title : "Explorer"].filter(Boolean).join(" · ");
  const { data: store, error } = useAnswer("store", pick(address, PLACE));
  if (error) return html`<main><${Notice} error=${error} /><${Notice}><a href="#">All sets</a><//></main>`;
  if (!store) return null;
  return html`
    ${HAS_OVERVIEW && html`<${Sidebar} store=${store} address=${address} />`}
    <main>
      ${offline && html`<p class="note ma-error" role="alert">${offline}</p>`}
      <${address.set ? SetView : Overview} store=${store} address=${address} />
    </main>`;
}

function App() {
  const { commit, error } = useCommit();
  return html`<${Commit.Provider} value=${commit}><${Views} offline=${error} /><//>`;
}

preact.render(html`<${App} />`, document.getElementById("app"));
