// A list with its filters, and the viewer over it.
function Words({ words = "" }) {
  const input = useRef();
  const timer = useRef();
  useLayoutEffect(() => void (timer.current || (input.current.value = words)), [words]);
  useLayoutEffect(() => () => clearTimeout(timer.current), []);
  useListener(document, "keydown", (event) => {
    if (event.key !== "/" || isTyping(event)) return;
    event.preventDefault();
    input.current.focus();
  });
  function onInput() {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => {
      timer.current = null;
      go(link({ words: input.current.value || null }), !!words); // one step of Back undoes all the typing
    }, 120);
  }
  return html`
    <input ref=${input} type="search" aria-label="Filter" placeholder="Filter by path or value" onInput=${onInput} />`;
}

function AddFilter({ address, columns }) {
  const add = submitted(({ name, test, value }, form) => {
    form.closest("details").open = false;
    go(link({ where: [...address.where, JSON.stringify([name, test, value])] }));
  });
  const onToggle = ({ target }) => target.querySelector(target.open ? "input" : "summary").focus();
  const onKeyDown = ({ key, currentTarget }) => key === "Escape" && currentTarget.removeAttribute("open");
  return html`
    <details class="menu" onToggle=${onToggle} onKeyDown=${onKeyDown}>
      <summary>Add filter</summary>
      <form onSubmit=${add}>
        <input name="name" list="columns" aria-label="Column or property" placeholder="Column or property"
          autocomplete="off" required />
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
    const family = type.replace(/\/.*/, "/");
    const hasSeveral = Object.keys(types).filter((each) => each.startsWith(family))[1];
    for (const each of hasSeveral ? [family, type] : [type]) counts[each] = (counts[each] ?? 0) + count;
  }
  return Object.entries(counts).map(([type, count]) => [type, `${type.replace(/\/$/, "/*")} (${counted(count)})`]);
}

function Toolbar({ store, address, first, facets: { columns = [], types = {} } }) {
  const select = (label, name, value, none, options, unset = null) => html`
    <${Select} ...${{ label, none, options }} value=${value ?? ""}
      onChange=${(value) => go(link({ [name]: value || unset }))} />`;
  const button = (name, value, text, label) => html`
    <a class="button" aria-label=${label} title=${label}
      href=${link({ [name]: address[name] ? null : value })}>${text}</a>`;
  const each = (verb, names) => names.map((name) => [name, `${verb} ${name}`]);
  const mediaSets = store.sets.filter((set) => set.kind === "media_set").map((set) => set.name);
  const hasTypes = Object.keys(types).length > 1 || address.type;
  const isTable = !GALLERY && first?.cells.length > 0 && !address.tab && !address.base && !isFound(address);
  return html`
    <div class="toolbar">
      <${Words} words=${address.words} />
      <div class="controls">
        ${hasTypes && select("Type", "type", address.type, "All types", typeOptions(types))}
        <${AddFilter} address=${address} columns=${columns} />
        ${select("Sort", "sort", address.sort, "Usual order", each("Sort by", columns))}
        ${button("descending", 1, address.descending ? "↓" : "↑", "Reverse the order")}
        ${isTable && select("Group", "group", first.group, "No groups", each("Group by", columns), "")}
        ${isTable && select("Pictures", "pictures", first.pictures, "Any pictures", each("Beside", mediaSets))}
        ${first?.layout === "table" && !address.tab && button("layout", "grid", address.layout ? "Table" : "Grid")}
      </div>
    </div>`;
}

function Chips({ address: { where, folder = "" }, folders = [] }) {
  const test = (each) => html`
    <a class="chip on" title="Remove this filter" href=${link({ where: where.filter((other) => other !== each) })}>
      ${each.replace(/^\["|"?\]$/g, "").replaceAll(/", ?"?/g, " ")} ✕
    </a>`;
  const crumb = (name, depth, names) =>
    html` / <a href=${link({ folder: `${names.slice(0, depth + 1).join("/")}/` })}>${name}</a>`;
  const crumbs = folder.split("/").slice(0, -1).map(crumb);
  const inner = ([name, count]) => html`
    <a class="chip" href=${link({ folder: `${folder}${name}/` })}>${name}/ <small>${counted(count)}</small></a>`;
  return [
    where.map(test),
    folder && html`<span class="crumbs"><a href=${link({ folder: null })}>All</a>${crumbs}</span>`,
    folders.map(inner),
    folders.length >= MOST_FOLDERS && html`<small>There are more. Type a name in the filter.</small>`,
  ];
}

function countOf({ group, total, count }) {
  return group ? counted(total, "group") : `${counted(total)} ${total < count ? `of ${counted(count)}` : "in all"}`;
}

function Browse({ store, address }) {
  const listed = pick(address, LIST);
  const { data: first, error, key, isCurrent } = useAnswer("cards", { ...listed, start: 0, count: PAGE });
  const facets = useAnswer("facets", (first || error) && pick(address, [...SET, "folder"]), 100);
  const [opened, setOpened] = useState();
  const shown = useRef(); // the address of `first`, which lags behind while the next is on its way
  if (isCurrent) shown.current = listed;
  const layout = first?.layout === "table" && address.layout ? "grid" : first?.layout;
  const nothing = first?.count || isFound(address) ? "matches" : address.base ? "differs" : "is here";
  return html`
    <${Toolbar} ...${{ store, address, first }} facets=${facets.data ?? {}} />
    <nav class="chips" aria-label="Filters and folders">
      <span class="count" role="status">${isCurrent ? first && countOf(first) : "Loading…"}</span>
      <${Chips} address=${address} folders=${facets.isCurrent ? facets.data?.folders : []} />
    </nav>
    ${error && html`<${Notice} error=${error} />`}
    ${first?.total === 0 && html`<${Notice}>Nothing ${nothing}.<//>`}
    ${first?.total > 0 && html`<${List} key=${key + layout} address=${shown.current} ...${{ first, layout, opened }} />`}
    ${"item" in address && html`<${Viewer} store=${store} address=${address} onPosition=${setOpened} />`}`;
}
