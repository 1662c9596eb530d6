import { watchChanges } from "./core/changes.js";
import { reportFailures } from "./core/notices.js";
import { frame } from "./shell/frame.js";
import { route } from "./shell/router.js";
import { signIn } from "./shell/signin.js";
import { applyTheme } from "./shell/theme.js";

applyTheme();
reportFailures();

const root = document.getElementById("app");
await signIn(root);
root.replaceChildren(...frame());
route(root.querySelector("main"));
watchChanges();
