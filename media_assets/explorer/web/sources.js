// Where answers come from: the server or, in a gallery, the data inside the page.
const GALLERY = JSON.parse(document.getElementById("data").textContent);
const Commit = preact.createContext(0);

async function fetched(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The explorer does not answer. Start it again with: media-assets explore");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const urlOf = (media, form = "", more = {}) =>
  `items/${media.id}${form && `/${form}`}?${encoded({ ...media.home, path: media.path, ...more })}`;
const fileOf = (media) => (GALLERY ? media.file : urlOf(media));
const pictureOf = (media, size, page = media.page) => (GALLERY ? media.picture : urlOf(media, "picture", { size, page }));

// The last answer stays until the next has come, so that nothing flickers. `key` tells which one it is.
function useLoaded(key, load, again = 0) {
  const [state, setState] = useState({});
  useLayoutEffect(() => {
    if (!key) return;
    const stop = new AbortController();
    const settle = (outcome) => stop.signal.aborted || setState({ key, ...outcome });
    load(stop.signal).then((data) => settle({ data }), (error) => settle({ error: error.message }));
    return () => stop.abort();
  }, [key, again]);
  return { ...state, isCurrent: state.key === key };
}

function useAnswer(question, address, delay = 0) {
  const url = address && `api/${question}?${encoded(address)}`;
  const load = async (signal) => {
    if (GALLERY) return embedded[question](address);
    if (delay) await new Promise((resolve) => setTimeout(resolve, delay));
    return (await fetched(url, { signal })).json();
  };
  // Commits may come faster than answers, so the next is asked for only once the last has come.
  const commit = preactHooks.useContext(Commit), asked = useRef({ commit });
  const answer = useLoaded(url, (signal) => {
    const mine = (asked.current = { commit: asked.current.commit, isOpen: true });
    return load(signal).finally(() => (mine.isOpen = false));
  }, (asked.current.commit = asked.current.isOpen ? asked.current.commit : commit));
  return answer;
}

function useCommit() {
  const [state, setState] = useState({ commit: 0 });
  const poll = async () => {
    const next = await fetched("api/commit").then(
      async (response) => ({ commit: await response.json() }),
      (error) => ({ commit: -1, error: error.message }),
    );
    setState((last) => (last.commit === next.commit ? last : next));
    setTimeout(() => requestAnimationFrame(poll), 1500); // which waits while the page is hidden
  };
  useEffect(() => void (GALLERY || setTimeout(poll, 1500)), []);
  return state;
}
