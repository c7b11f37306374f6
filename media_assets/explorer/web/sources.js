// Where answers come from: the server or, in a gallery, the data inside the page.
const GALLERY = JSON.parse(document.getElementById("data").textContent);
const POLL_MS = 1500;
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
const pictureOf = (media, size, page = media.page) =>
  GALLERY ? media.picture : urlOf(media, "picture", { size, page });

// The last answer stays until the next has come, so that nothing flickers. `key` tells which one it is.
function useLoaded(key, load, again = 0) {
  const [state, setState] = useState({});
  useLayoutEffect(() => {
    if (!key) return;
    const stop = new AbortController();
    const settle = (outcome) => stop.signal.aborted || setState({ key, ...outcome });
    load(stop.signal).then(
      (data) => settle({ data }),
      (error) => settle({ error: error.message }),
    );
    return () => stop.abort();
  }, [key, again]);
  return { ...state, isCurrent: state.key === key };
}

function useAnswer(question, address, delay = 0) {
  const url = address && `api/${question}?${encoded(address)}`;
  // Commits may come faster than answers, so the next is asked for only once the last has come.
  const commit = preactHooks.useContext(Commit);
  const asked = useRef({ open: 0 }).current;
  if (!asked.open) asked.commit = commit;
  const load = async (signal) => {
    asked.open++;
    if (GALLERY) return embedded[question](address);
    if (delay) await new Promise((resolve) => setTimeout(resolve, delay));
    return (await fetched(url, { signal })).json();
  };
  return useLoaded(url, (signal) => load(signal).finally(() => asked.open--), asked.commit);
}

// While the server is away, the page keeps what it has. When it is back, everything is asked for again.
function useCommit() {
  const [commit, setCommit] = useState("");
  const [error, setError] = useState();
  async function poll(outages = 0) {
    try {
      setCommit(`${await (await fetched("api/commit")).text()} ${outages}`);
      setError();
    } catch ({ message }) {
      setError(message);
      outages++;
    }
    setTimeout(() => requestAnimationFrame(() => poll(outages)), POLL_MS); // which waits while the page is hidden
  }
  useEffect(() => void (GALLERY || setTimeout(poll, POLL_MS)), []);
  return { commit, error };
}
