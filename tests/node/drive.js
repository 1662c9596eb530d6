// drive.js node|page|docs|explanation OPTIONS_JSON: prints what happened, as JSON.
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { chromium } from "playwright-core";
import { converse } from "./conversation.js";

const options = JSON.parse(process.argv[3]);

async function inBrowser(work) {
  const browser = await chromium.launch({ executablePath: options.chromium, args: ["--disable-quic"] });
  try {
    return await work(await browser.newPage());
  } finally {
    await browser.close();
  }
}

async function fromAnotherOrigin(page) {
  const entry = fileURLToPath(new URL("conversation.js", import.meta.url));
  const [bundle] = buildSync({ entryPoints: [entry], bundle: true, write: false, globalName: "client" }).outputFiles;
  const site = createServer((_, response) => response.setHeader("content-type", "text/html").end("<p>A page"));
  await new Promise((listening) => site.listen(options.port, "127.0.0.1", listening).unref());
  const from = async (host) => {
    await page.goto(`http://${host}:${options.port}/`);
    await page.addScriptTag({ content: bundle.text });
    return page.evaluate((options) => client.converse(options), options);
  };
  const refused = await from("localhost").then(() => false, () => true);
  return { refused, ...(await from("127.0.0.1")) };
}

async function tryTheDocs(page) {
  const origins = new Set();
  page.on("request", (request) => request.url().startsWith("http") && origins.add(new URL(request.url()).origin));
  await page.goto(`${options.url}/#token=${options.token}`);
  await page.waitForSelector("#sidebar");
  await page.goto(`${options.url}/docs`);
  await page.click("#operations-chats-list_chats_chats_get");
  await page.click("text=Try it out");
  const [response] = await Promise.all([page.waitForResponse(/\/chats/), page.click("button.execute")]);
  return { status: response.status(), origins: [...origins], address: page.url(), button: await page.innerText("button.authorize") };
}

async function stepThrough(page) {
  const faults = [];
  page.on("console", (message) => faults.push(message.text()));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  const shown = () => page.innerText("body");
  await page.goto(options.page);
  const first = await shown();
  await page.keyboard.press("ArrowRight");
  await page.click("section:not([hidden]) summary");
  return { first, second: await shown(), faults };
}

const ways = { explanation: () => inBrowser(stepThrough), node: () => converse(options), page: () => inBrowser(fromAnotherOrigin), docs: () => inBrowser(tryTheDocs) };
console.log(JSON.stringify(await ways[process.argv[2]]()));
