// The page as a whole: the sets, one set's tabs, and which branch or tag is shown.
const setLink = (name, more) => link({ set: name, ...more }, PLACE);
const Failed = ({ count }) => count > 0 && html`<span class="badge removed">${counted(count)} failed</span>`;
const Changes = ({ counts }) =>
  ["added", "changed", "removed"].map((change) => counts[change] > 0 && html`<span class="badge ${change}">${counted(counts[change])} ${change}</span>`);
const placeOptions = (store, prefix = "") => store.places.map((at) => [at, prefix + at.replace(/^tag:/, "tag ")]);

function SetCard({ set, address }) {
  const { data: { bytes: size, covers, columns, changes } = {}, isCurrent, error } = useAnswer("summary", { ...pick(address, PLACE), set: set.name });
  const isSame = isCurrent && changes && !Object.keys(changes).length && !set.failed;
  return html`
    <a class="set ${isSame ? "same" : ""}" href=${setLink(set.name)}>
      ${covers?.length > 0 && html`<div class="covers">${covers.map((card) => html`<${Frame} media=${card.media} size=${ROW_PIXELS} />`)}</div>`}
      ${columns && html`<div class="covers columns">${columns.slice(0, 14).map((name) => html`<span class="chip">${name}</span>`)}</div>`}
      <h2>${set.name}</h2>
      <p>
        ${changes ? html`<${Changes} counts=${changes} />` : counted(set.count, nounOf(set))}${size > 0 && `, ${bytes(size)}`} <${Failed} count=${set.failed} />
        ${error && html`<span class="ma-error">${error}</span>`}
      </p>
      <small>
        ${set.version && `Version ${set.version}, ${moment(set.committed_at)}`}<br />${set.inputs?.length > 0 && `From ${set.inputs.join(", ")}`}
      </small>
    </a>`;
}

function Compare({ store, address, set }) {
  const at = address.at ?? store.home, compare = (base) => go(link({ base: base || null, base_version: null }, [...PLACE, "set", "version"]));
  const number = (name, label) => html`
    <input type="number" min="1" placeholder="newest" aria-label=${label} title=${label} value=${address[name] ?? ""}
      onChange=${(event) => go(link({ [name]: event.target.value || null }, SET))} />`;
  return html`
    <div class="compare">
      <${Select} label="Branch or tag" value=${at} options=${placeOptions(store)} onChange=${(at) => go(link({ at }, [...PLACE, "set"]))} />
      ${set && (address.version || address.base) && number("version", "Version")}
      <${Select} label="Compare with" value=${address.base ?? ""} options=${[["", "Compare with…"], ...placeOptions(store, "against ")]} onChange=${compare} />
      ${set && address.base && number("base_version", "Version to compare with")}
    </div>`;
}

function Search({ store: { search }, address }) {
  if (!search || address.base || (address.set && address.set !== search.set)) return null;
  const find = submitted(({ text }) => go(link({ set: search.set, search: text.trim() || null }, ["at"])));
  const hint = search.has_vectors ? "Search by words or meaning" : "Search the documents' words";
  return html`
    <form class="search" role="search" onSubmit=${find}>
      <input key=${address.search} name="text" type="search" aria-label="Search" placeholder=${hint} defaultValue=${address.search} />
    </form>`;
}

function Overview({ store, address }) {
  return html`
    <header class="top">
      <h1>${address.base ? "What differs" : GALLERY ? store.title : "All sets"}</h1>
      <${Search} store=${store} address=${address} />
      ${!GALLERY && html`<${Compare} store=${store} address=${address} />`}
    </header>
    <div class="scrolling">
      ${store.notes?.map((note) => html`<p class="note">${note}</p>`)}
      <div class="sets">${store.sets.map((set) => html`<${SetCard} key=${set.name + address.base} set=${set} address=${address} />`)}</div>
      ${!GALLERY && html`<p class="notice nothing">${address.base ? "No set differs." : "There are no sets yet. They appear here as they are built."}</p>`}
    </div>`;
}

function History({ store, address }) {
  const { data = [], error } = useAnswer("history", pick(address, ["at", "set"])), [most, setMost] = useState(200);
  const to = (more) => link(more, ["at", "set"]), base = address.at ?? store.home;
  return html`
    <div class="scrolling">
      ${error && html`<${Notice} error=${error} />`}
      <ol class="history">
        ${data.slice(0, most).map((commit, number) => html`
          <li>
            <a href=${to({ version: commit.version })}><b>Version ${commit.version}</b></a>
            <span>${moment(commit.committed_at)}</span>
            <small>${commit.mode} by ${commit.producer ?? "upload"}, ${counted(commit.total)} in all</small>
            <span><${Changes} counts=${commit} /></span>
            ${data[number + 1] && html`<a class="button" href=${to({ version: commit.version, base, base_version: data[number + 1].version })}>What changed</a>`}
          </li>`)}
      </ol>
      ${data.length > most && html`<button onClick=${() => setMost(most * 5)}>Earlier versions</button>`}
    </div>`;
}

function SetView({ store, address }) {
  const set = store.sets.find((each) => each.name === address.set) ?? {};
  const tab = (name, text) => html`
    <a href=${link({ tab: name }, [...PLACE, "set", "version", "base_version"])} aria-current=${address.tab == name && !isFound(address) ? "page" : null}>${text}</a>`;
  const notes = [...(store.notes ?? []), address.like && `Most like ${address.like}`, set.cards?.length < set.count && `This page holds the first ${counted(set.cards.length)} of ${counted(set.count)}.`];
  return html`
    <header class="top">
      ${(!GALLERY || store.sets.length > 1) && html`<a class="button up" aria-label="All sets" href=${link({ set: GALLERY && "" }, PLACE)}>‹</a>`}
      <h1>${set.label && `${set.label}: `}${address.set}</h1>
      <nav class="tabs" aria-label="Views of this set">
        ${tab(null, address.base || set.changes ? "Changes" : "Contents")}
        ${(set.failed > 0 || address.tab === "failed") && tab("failed", html`<${Failed} count=${set.failed} />${!set.failed && "Failed"}`)}
        ${!GALLERY && tab("history", "History")}
      </nav>
      <${Search} store=${store} address=${address} />
      ${!GALLERY && html`<${Compare} store=${store} address=${address} set=${set} />`}
    </header>
    ${notes.filter(Boolean).map((note) => html`<p class="note">${note}</p>`)}
    ${address.tab === "history"
      ? html`<${History} store=${store} address=${address} />`
      : html`<${Browse} key=${encoded(pick(address, SET))} store=${store} address=${address} />`}`;
}

const Sidebar = ({ store, address }) => html`
  <nav class="sidebar" aria-label="Sets">
    <a class="home" href=${link({ set: GALLERY && "" }, PLACE)} title=${store.title}><b>${GALLERY ? "Gallery" : "Explorer"}</b><small>${store.title}</small></a>
    ${store.sets.map((set) => html`
      <a href=${setLink(set.name)} aria-current=${set.name === address.set ? "page" : null}>
        <span>${set.label && `${set.label}: `}${set.name}</span>
        ${set.failed > 0 && html`<span class="badge removed" title="${set.failed} failed">${counted(set.failed)}</span>`}
        <small>${counted(set.count)}</small>
      </a>`)}
  </nav>`;

function Views({ offline }) {
  const [, redraw] = useState(), address = here(), last = useRef();
  useListener(window, "hashchange", () => redraw({}));
  const { data, error } = useAnswer("store", pick(address, PLACE));
  const store = (last.current = data ?? (offline && last.current));
  if (GALLERY && !GALLERY.sets[0]?.changes) address.set ??= GALLERY.sets[0]?.name;
  useEffect(() => void (document.title = [address.item, address.set, GALLERY ? GALLERY.title : "Explorer"].filter(Boolean).join(" · ")));
  if (!store) return error && html`<main><${Notice} error=${error} /><${Notice}><a href="#">All sets</a><//></main>`;
  return html`
    ${(!GALLERY || store.sets.length > 1) && html`<${Sidebar} store=${store} address=${address} />`}
    <main>
      ${offline && html`<p class="note ma-error" role="alert">${offline}</p>`}
      <${address.set ? SetView : Overview} store=${store} address=${address} />
    </main>`;
}

function App() {
  const { commit, error } = useCommit();
  return html`<${Commit.Provider} value=${commit}><${Views} offline=${error} /><//>`;
}

preact.render(html`<${App} />`, document.body.appendChild(Object.assign(document.createElement("div"), { id: "app" })));
