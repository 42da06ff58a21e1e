// Takes the README's picture of `serin dashboard --demo`, and writes it to the path it is given.
import { dashboard, launch, leave, shows, visit } from "./support.js";

const [browser, demo] = await Promise.all([launch(), dashboard("--demo")]);
const page = await visit(browser, demo.withToken, { viewport: { width: 1240, height: 978 } });
await page.goto(`${demo.origin}/shop/checkout`);
await shows(page, "#connection", /^Live$/);
await page.screenshot({ path: process.argv[2] });
await leave(page);
await Promise.all([browser.close(), demo.stop()]);
