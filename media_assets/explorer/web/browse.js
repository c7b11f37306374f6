// A list with its filters, and the viewer over it.
function Words({ words = "" }) {
  const input = useRef(), timer = useRef();
  useLayoutEffect(() => void (timer.current || (input.current.value = words)), [words]);
  useLayoutEffect(() => () => clearTimeout(timer.current), []);
  useListener(document, "keydown", (event) => {
    if (event.key === "/" && !isTyping(event)) event.preventDefault(), input.current.focus();
  });
  function onInput() {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => {
      timer.current = null;
      go(link({ words: input.current.value || null }), !!words); // one step of Back undoes all the typing
    }, 120);
  }
  return html`<input ref=${input} type="search" aria-label="Filter" placeholder="Filter by path or value" onInput=${onInput} />`;
}

function AddFilter({ address, columns }) {
  const add = submitted(({ name, test, value }, form) => {
    form.closest("details").open = false;
    go(link({ where: [...address.where, JSON.stringify([name, test, value])] }));
  });
  return html`
    <details class="menu">
      <summary>Add filter</summary>
      <form onSubmit=${add}>
        <input name="name" list="columns" aria-label="Column or property" placeholder="Column or property" autocomplete="off" required />
        <datalist id="columns">${columns.map((name) => html`<option value=${name} />`)}</datalist>
        <select name="test" aria-label="Test">${Object.keys(TESTS).map((test) => html`<option>${test}</option>`)}</select>
        <input name="value" aria-label="Value" placeholder="Value" autocomplete="off" />
        <button class="primary">Add</button>
      </form>
    </details>`;
}

function typeOptions(types) {
  const counts = {};
  for (const [type, count] of Object.entries(types)) {
    const family = type.replace(/\/.*/, "/"), hasSeveral = Object.keys(types).filter((each) => each.startsWith(family))[1];
    for (const each of hasSeveral ? [family, type] : [type]) counts[each] = (counts[each] ?? 0) + count;
  }
  return Object.entries(counts).map(([type, count]) => [type, `${type.replace(/\/$/, "/*")} (${counted(count)})`]);
}

function Toolbar({ address, first, facets: { columns = [], types = {} }, mediaSets }) {
  const set = (name) => (value) => go(link({ [name]: value || null }));
  const each = (verb, names = columns) => names.map((name) => [name, `${verb} ${name}`]);
  const isRows = !GALLERY && first?.cells.length > 0 && !address.tab && !address.base && !isFound(address);
  return html`
    <div class="toolbar">
      <${Words} words=${address.words} />
      <div class="controls">
        ${(Object.keys(types).length > 1 || address.type) &&
          html`<${Select} label="Type" value=${address.type ?? ""} options=${[["", "All types"], ...typeOptions(types)]} onChange=${set("type")} />`}
        <${AddFilter} address=${address} columns=${columns} />
        <${Select} label="Sort" value=${address.sort ?? ""} options=${[["", "Usual order"], ...each("Sort by")]} onChange=${set("sort")} />
        <a class="button" aria-label="Reverse the order" title="Reverse the order" href=${link({ descending: address.descending ? null : 1 })}>
          ${address.descending ? "↓" : "↑"}
        </a>
        ${isRows && html`
          <${Select} label="Group" value=${first.group ?? ""} options=${[["", "No groups"], ...each("Group by")]} onChange=${(group) => go(link({ group }))} />
          <${Select} label="Pictures" value=${first.pictures} options=${[["", "Any pictures"], ...each("Beside", mediaSets)]} onChange=${set("pictures")} />`}
        ${first?.layout === "table" && !address.tab && html`
          <a class="button" href=${link({ layout: address.layout ? null : "grid" })}>${address.layout ? "Table" : "Grid"}</a>`}
      </div>
    </div>`;
}

function Chips({ address, folders = [] }) {
  const folder = address.folder ?? "", names = folder.split("/").slice(0, -1);
  const crumbs = names.map((name, depth) => html` / <a href=${link({ folder: `${names.slice(0, depth + 1).join("/")}/` })}>${name}</a>`);
  const worded = (test) => test.replace(/^\["|"?\]$/g, "").replaceAll(/","?/g, " ");
  return html`
    ${address.where.map((test) => html`
      <a class="chip on" title="Remove this filter" href=${link({ where: address.where.filter((each) => each !== test) })}>${worded(test)} ✕</a>`)}
    ${folder && html`<span class="crumbs"><a href=${link({ folder: null })}>All</a>${crumbs}</span>`}
    ${folders.map(([name, count]) => html`<a class="chip" href=${link({ folder: `${folder}${name}/` })}>${name}/ <small>${counted(count)}</small></a>`)}`;
}

function Browse({ store, address }) {
  const listed = pick(address, LIST), [opened, setOpened] = useState();
  const { data: first, error, key, isCurrent } = useAnswer("cards", { ...listed, start: 0, count: PAGE });
  const facets = useAnswer("facets", (first || error) && pick(address, [...SET, "folder"]), 100);
  const shown = useRef(), mediaSets = store.sets.filter((each) => each.kind === "media_set").map((each) => each.name);
  if (isCurrent) shown.current = listed;
  const layout = first?.layout === "table" && address.layout ? "grid" : first?.layout;
  const count = first && (first.group ? counted(first.total, "group") : `${counted(first.total)} ${first.total < first.count ? `of ${counted(first.count)}` : "in all"}`);
  return html`
    <${Toolbar} address=${address} first=${first} facets=${facets.data ?? {}} mediaSets=${mediaSets} />
    <nav class="chips" aria-label="Filters and folders">
      <span class="count" role="status">${isCurrent ? count : "Loading…"}</span>
      <${Chips} address=${address} folders=${facets.isCurrent ? facets.data?.folders : []} />
    </nav>
    ${error && html`<${Notice} error=${error} />`}
    ${first?.total === 0 && html`<${Notice}>${first.count || isFound(address) ? "Nothing matches." : address.base ? "Nothing differs." : "There is nothing here."}<//>`}
    ${first?.total > 0 && html`<${List} key=${key + layout} address=${shown.current} ...${{ first, layout, opened }} />`}
    ${address.item !== undefined && html`<${Viewer} store=${store} address=${address} onPosition=${setOpened} />`}`;
}
