// The screen and its subject live in the address, so that Back and bookmarks work.
import {query} from "./api.js";
import {useEffect, useState} from "./lib.js";

export const link = (screen, fields = {}) => `#${screen}?${query(fields)}`;

export function useRoute() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    addEventListener("hashchange", () => {
      setHash(location.hash);
      scrollTo(0, 0);
    });
  }, []);
  const [screen, fields] = hash.slice(1).split("?");
  return {screen, fields: Object.fromEntries(new URLSearchParams(fields))};
}
