// The address, and small things that every view uses. Preact puts all users' text into text nodes.
const html = htm.bind(preact.h);
const { useEffect, useLayoutEffect, useRef, useState } = preactHooks;

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const counted = (count, noun = "") => `${count.toLocaleString("en")} ${noun}${noun && count !== 1 ? "s" : ""}`.trim();
const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
const pick = (object, names) => Object.fromEntries(names.map((name) => [name, object[name]]));

function bytes(size) {
  const power = clamp(Math.floor(Math.log10(size || 1) / 3), 0, 4);
  return `${+(size / 1000 ** power).toPrecision(3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// An address is all the state that there is. Each group of its names narrows the one before.
const PLACE = ["at", "base"];
const SET = [...PLACE, "set", "version", "base_version", "tab", "pictures", "search", "like"];
const LIST = [...SET, "words", "folder", "type", "where", "sort", "descending", "group"];

const isFound = (address) => !!(address.search || address.like);

function encoded(address) {
  const pairs = Object.entries(address).flatMap(([name, value]) => [value ?? []].flat().map((each) => [name, each]));
  return new URLSearchParams(pairs).toString();
}

function here() {
  const given = new URLSearchParams(location.hash.slice(1));
  return { ...Object.fromEntries(given), where: given.getAll("where") };
}

const link = (changes, kept) => `#${encoded({ ...(kept ? pick(here(), kept) : here()), ...changes })}`;

function go(href, replace = false) {
  history[replace ? "replaceState" : "pushState"](null, "", href);
  dispatchEvent(new Event("hashchange"));
}

function useListener(target, type, listener) {
  useLayoutEffect(() => {
    target.addEventListener(type, listener);
    return () => target.removeEventListener(type, listener);
  });
}

const isTyping = (event) =>
  event.target.matches("input, select, video, audio") || event.ctrlKey || event.metaKey || event.altKey;

const Notice = ({ error, children }) => html`
  <p class=${error ? "notice ma-error" : "notice"} role=${error ? "alert" : "status"}>${error ?? children}</p>`;

function Select({ label, value, none, options: others, onChange }) {
  const options = none ? [["", none], ...others] : others;
  const all = options.some(([each]) => each === value) ? options : [...options, [value, value]];
  return html`
    <select aria-label=${label} title=${label} value=${value} onChange=${(event) => onChange(event.target.value)}>
      ${all.map(([each, text]) => html`<option value=${each}>${text}</option>`)}
    </select>`;
}

const submitted = (action) => (event) => {
  event.preventDefault();
  action(Object.fromEntries(new FormData(event.target)), event.target);
};
