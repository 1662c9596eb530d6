import { get } from "./api.js";

const RECENT = 200;

/** Gives a function from a chat's id to its title. An older chat goes by `otherwise`, or by its id. */
export async function chatTitles(signal) {
  const { items } = await get("chats", { limit: RECENT }, signal);
  const titles = new Map(items.map(({ id, title }) => [id, title]));
  return (id, otherwise = id) => titles.get(id) ?? otherwise;
}
