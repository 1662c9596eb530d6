// The console's cookie goes with each request, so whoever has signed in there needs no token here.
SwaggerUIBundle({ url: new URL("openapi.json", location.href).href, dom_id: "#api", validatorUrl: null });
