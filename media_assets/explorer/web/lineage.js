// Where an item or a row came from, what was made of it, what happened to it and where it failed.
function Step({ step, at, kinds, note }) {
  const { set, path, exists, version, producer, code_version: code, run_id: run, git_commit: git, source, error } = step;
  const item = path === null ? null : kinds[set] === "table" ? `${path}:1` : path;
  const href = link(exists ? { at, set, item } : { at, set, tab: error ? "failed" : "history" }, []);
  const name = [set, path].filter((each) => each !== null).join(": ");
  const facts = [note, !exists && !error && "not there", version && `version ${version}`, source && `read from ${source}`];
  return html`
    <li>
      ${kinds[set] ? html`<a href=${href}>${name}</a>` : name}
      <small title=${[producer && `by ${producer}`, code && `code ${code}`, run && `run ${run}`, git && `git ${git}`].filter(Boolean).join("\n")}>
        ${facts.filter(Boolean).join(", ")}
      </small>
      ${error && html`<span class="badge removed">failed</span>`}
      <${Steps} ...${{ step, at, kinds }} />
    </li>`;
}

function Steps({ step: { inputs = [], lookups = [], derived = [], omitted }, ...shared }) {
  const listed = (steps, note) => steps.map((step) => html`<${Step} step=${step} note=${note} ...${shared} />`);
  return html`<ul>${listed(inputs)}${listed(lookups, "looked up")}${listed(derived)}${omitted > 0 && html`<li>and ${counted(omitted)} more</li>`}</ul>`;
}

// The store traces only the newest version, so an earlier one shows its history alone.
function Lineage({ at, set, version, item, home }) {
  const { data, error, isCurrent } = useAnswer("lineage", { at, set, item });
  if (!isCurrent || error) return isCurrent && html`<${Reason}>${error}<//>`;
  const { why: { origin, derived, history }, failures, kinds } = data, id = kinds[set] === "table" ? `${item}:1` : item;
  const made = { producer: origin.producer, source: origin.source, code: origin.code_version, run: origin.run_id, git: origin.git_commit };
  const values = Object.fromEntries(Object.entries(made).filter(([, value]) => value));
  const event = (each, number) => html`
    <li>
      <a href=${link({ at, set, item: id, version: each.version, ...(number && { base: at ?? home, base_version: history[number - 1].version }) }, [])}>
        Version ${each.version}
      </a> <${Change} change=${each.change} /><small>${moment(each.committed_at)}, by ${each.producer ?? "upload"}</small>
    </li>`;
  return html`
    ${!version && html`
      ${failures.map((failure) => html`
        <h3>Failed in <a href=${link({ at, set: failure.set, tab: "failed" }, [])}>${failure.set}</a></h3>
        <${Failure} ...${failure} />`)}
      ${origin.producer && html`<section class="origin"><h3>Made from</h3><${Steps} step=${origin} ...${{ at, kinds }} /><${Values} card=${{ values }} /></section>`}
      ${derived.length > 0 && html`<section class="derived"><h3>Used by</h3><${Steps} step=${{ derived }} ...${{ at, kinds }} /></section>`}`}
    ${history.length > 0 && html`<section class="events"><h3>History</h3><ul>${history.map(event).reverse()}</ul></section>`}`;
}
