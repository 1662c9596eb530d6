// The public API, with the token that this person signed in with. Paths are relative, to work under any prefix.

const KEY = "narthex-token";

export class SignInNeeded extends Error {}

export function signIn(token, keep) {
  (keep ? localStorage : sessionStorage).setItem(KEY, token.trim());
}

export async function api(path, body) {
  const token = sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
  if (!token) throw new SignInNeeded("");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { authorization: `Bearer ${token.replace(/[^ -~]/g, "?")}`, "content-type": "application/json" },
    body: body && JSON.stringify(body),
  });
  if (response.status === 401) {
    for (const storage of [sessionStorage, localStorage]) storage.removeItem(KEY);
    throw new SignInNeeded("That token was not accepted.");
  }
  // A number too long for a double is kept as it was written, since a person approves exactly what is shown.
  const exact = (_, value, context) => (typeof value === "number" && !Number.isSafeInteger(Math.trunc(value)) && JSON.rawJSON ? JSON.rawJSON(context.source) : value);
  const answer = JSON.parse(await response.text(), exact);
  if (!response.ok) throw new Error(answer.detail, { cause: answer.code });
  return answer;
}
