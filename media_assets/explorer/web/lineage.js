// Where an item or a row came from, what was made of it, what happened to it and where it failed.
const idIn = (kind, path) => (kind === "table" && path !== null ? `${path}:1` : path);

function madeBy({ producer, source, code_version: code, run_id: run, git_commit: git }) {
  return Object.entries({ producer, source, code, run, git }).filter(([, value]) => value);
}

function Step({ step, at, kinds, note }) {
  const { set, path, exists, version, source, error } = step;
  const href = link({ at, set, ...(exists ? { item: idIn(kinds[set], path) } : error && { tab: "failed" }) }, []);
  const name = path === null ? set : `${set}: ${path}`;
  const facts = [note, !exists && (error ? "failed" : "not there"), version && `version ${version}`, source];
  const details = madeBy(step).map((each) => each.join(" "));
  return html`
    <li>
      ${kinds[set] ? html`<a href=${href}>${name}</a>` : name}
      <small title=${details.join("\n")}>${facts.filter(Boolean).join(", ")}</small>
      <${Steps} ...${{ step, at, kinds }} />
    </li>`;
}

function Steps({ step: { inputs = [], lookups = [], derived = [], omitted }, ...shared }) {
  const listed = (steps, note) => steps.map((step) => html`<${Step} step=${step} note=${note} ...${shared} />`);
  return html`
    <ul>
      ${listed(inputs)}${listed(lookups, "looked up")}${listed(derived)}
      ${omitted > 0 && html`<li>and ${counted(omitted)} more</li>`}
    </ul>`;
}

// The store traces only the newest version, so an earlier one shows its history alone.
function Lineage({ at, set, version, item, knownError }) {
  const { data, error, isCurrent } = useAnswer("lineage", { at, set, item });
  if (!isCurrent || error) return isCurrent && html`<${Reason}>${error}<//>`;
  const { origin, derived, history } = data.why;
  const shared = { at, kinds: data.kinds };
  const section = (name, title, content) => html`<section class=${name}><h3>${title}</h3>${content}</section>`;
  function event(each, number) {
    const before = number > 0 && { base: at, base_version: history[number - 1].version };
    const href = link({ at, set, item: idIn(data.kinds[set], item), version: each.version, ...before }, []);
    return html`
      <li>
        <a href=${href}>Version ${each.version}</a> <${Change} change=${each.change} />
        <small>${moment(each.committed_at)}, by ${each.producer ?? "upload"}</small>
      </li>`;
  }
  const events = history.length > 0 && section("events", "History", html`<ul>${history.map(event).reverse()}</ul>`);
  const failure = (each) => html`
    <h3>Failed in <a href=${link({ at, set: each.set, tab: "failed" }, [])}>${each.set}</a></h3>
    <${Failure} ...${each} />`;
  const made = { values: Object.fromEntries(madeBy(origin)) };
  if (version) return events;
  return [
    data.failures.filter((each) => each.error !== knownError).map(failure),
    origin.producer &&
      section("origin", "Made from", html`<${Steps} step=${origin} ...${shared} /><${Values} card=${made} />`),
    derived.length > 0 && section("derived", "Used by", html`<${Steps} step=${{ derived }} ...${shared} />`),
    events,
  ];
}
