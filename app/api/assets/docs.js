// The login link carries the token in its fragment, which is never sent to a server.
const token = new URLSearchParams(location.hash.slice(1)).get("token");
if (token) history.replaceState(null, "", location.pathname);

const ui = SwaggerUIBundle({
  url: new URL("openapi.json", location.href).href,
  dom_id: "#api",
  validatorUrl: null,
  onComplete: () => token && ui.preauthorizeApiKey("token", token),
});
