// Prints a line for each name: its addresses, "no such name" or another error.
import { lookup } from "node:dns/promises";

for (const name of process.argv.slice(2)) {
  try {
    const found = await lookup(name, { all: true });
    console.log(found.map(({ address }) => address).join(" "));
  } catch (error) {
    console.log(error.code === "ENOTFOUND" ? "no such name" : error.code);
  }
}
