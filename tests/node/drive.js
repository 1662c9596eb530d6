// drive.js node|page|docs|decide|explanation OPTIONS_JSON: prints what happened, as JSON.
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
  await page.goto(`${options.url}/docs#token=${options.token}`);
  await page.click("#operations-chats-list_chats_chats_get");
  await page.click("text=Try it out");
  const [response] = await Promise.all([page.waitForResponse(/\/chats/), page.click("button.execute")]);
  return { status: response.status(), origins: [...origins], address: page.url(), button: await page.innerText("button.authorize") };
}

async function decideOnThePage(page) {
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  await page.goto(options.approval);
  for (const token of ["wrong", options.token]) {
    await page.fill("[name=token]", token);
    await page.keyboard.press("Enter");
    await page.waitForSelector(token === "wrong" ? "text=not accepted" : "#arguments");
  }
  const shown = await page.innerText("#arguments");
  await page.click("#approve");
  await page.waitForSelector("text=Approved.");
  await page.goto(options.question);
  await page.fill("#fields input", "3");
  await page.keyboard.press("Enter");
  await page.waitForSelector("text=Approved.");
  return { shown, faults, images: await page.locator("img").count() };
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

const ways = { explanation: () => inBrowser(stepThrough), decide: () => inBrowser(decideOnThePage), node: () => converse(options), page: () => inBrowser(fromAnotherOrigin), docs: () => inBrowser(tryTheDocs) };
console.log(JSON.stringify(await ways[process.argv[2]]()));
