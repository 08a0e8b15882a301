//! `generator FILE [ARG]...` runs a program, and `generator FILE -o OUT` builds an executable of it.

use std::io::{self, Write};
use std::process::{self, ExitCode};
use std::{env, fs};

use generator::Error;

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<(), Error> {
    let args: Vec<String> = env::args().skip(1).collect();
    let (path, args) = args.split_first().ok_or("usage: generator FILE [ARG]... | generator FILE -o OUT")?;
    let module = generator::translate(path, &fs::read_to_string(path)?)?;
    #[cfg(feature = "native")]
    if let [flag, output] = args
        && flag == "-o"
    {
        return generator::build(&module, output.as_ref());
    }
    let args: Vec<i64> = args.iter().map(|arg| arg.parse()).collect::<Result<_, _>>()?;
    // A generator may be endless, and then ends with its reader.
    let print = |value| writeln!(io::stdout(), "{value}").unwrap_or_else(|_| process::exit(0));

    #[cfg(feature = "native")]
    return generator::execute(&module, &args, print);
    #[cfg(not(feature = "native"))]
    generator::interpret(&generator::split(&module)?, &args, print)
}
