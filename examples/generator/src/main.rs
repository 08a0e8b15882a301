//! `generator FILE [ARG]...` prints what a generator yields.

use std::io::{self, Write};
use std::process::{self, ExitCode};
use std::{env, fs};

use generator::Error;

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<(), Error> {
    let mut args = env::args().skip(1);
    let path = args.next().ok_or("usage: generator FILE [ARG]...")?;
    let args: Vec<i64> = args.map(|arg| arg.parse()).collect::<Result<_, _>>()?;
    let split = generator::split(&generator::translate(&path, &fs::read_to_string(&path)?)?)?;
    // A generator may be endless, and then ends with its reader.
    let print = |value| writeln!(io::stdout(), "{value}").unwrap_or_else(|_| process::exit(0));

    #[cfg(feature = "native")]
    return generator::execute(split, &args, print);
    #[cfg(not(feature = "native"))]
    generator::interpret(&split, &args, print)
}
