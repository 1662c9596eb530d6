const state = { page: "", waiting: "" };

/** The tab's title names the page, and counts the open requests. */
export function setTitle(change) {
  const { page, waiting } = Object.assign(state, change);
  document.title = `${waiting ? `(${waiting}) ` : ""}${page ? `${page} · ` : ""}Narthex`;
}
