// node fetch.js URL...: prints each page as Node's fetch gets it, or why it could not.
(async () => {
  for (const url of process.argv.slice(2)) {
    try {
      process.stdout.write(await (await fetch(url)).text());
    } catch (error) {
      console.log("failed:", error.cause.code);
    }
  }
  process.exit();
})();
