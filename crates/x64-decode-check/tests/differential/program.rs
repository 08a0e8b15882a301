//! Random plain functions that throw, catch, call through a table, use the arena, and keep many values live.

use std::fmt::Write;
use std::slice;

/// The functions, each of which calls only those after it.
const FUNCTIONS: usize = 5;

/// Writes the program that `choices` spell. Once they run out every choice is 0, which is the simplest.
pub(crate) fn text(choices: &[u8]) -> String {
    let mut out = String::from("xir 2\nsource 1 \"random\"\nextern @host(i64, i64, buf<i8>) -> i64, i64\n");
    for (number, choices) in (0..FUNCTIONS)
        .zip(choices.chunks(choices.len().div_ceil(FUNCTIONS).max(1)).chain([&[][..]; FUNCTIONS]))
    {
        let later: String = (number + 1..FUNCTIONS).map(|callee| format!(", @f{callee}")).collect();
        writeln!(out, "table @t{number}: func = [@host{later}]").unwrap();
        out += &Writer::function(number, choices);
    }
    out + "fn @main(%a: i64, %b: i64, %m: buf<i8>) -> i64 {\ns:\n%x, %y = call @f0(%a, %b, %m)\n%z = sub i64 %x, %y\nret %z\n}\n"
}

struct Writer<'a> {
    choices: slice::Iter<'a, u8>,
    number: usize,
    out: String,
    names: usize,
    /// The current values of the integer variables, of the float, and of the limit of accesses.
    vars: Vec<String>,
    float: String,
    limit: String,
}

impl<'a> Writer<'a> {
    fn function(number: usize, choices: &'a [u8]) -> String {
        let out = format!("fn @f{number}(%a: i64, %b: i64, %m: buf<i8>) -> i64, i64 {{\ns:\n");
        let (vars, float, limit) = (vec!["%a".into(), "%b".into()], "1.5".into(), "250".into());
        let mut this = Self { choices: choices.iter(), number, out, names: 0, vars, float, limit };
        if this.choose(2) == 1 {
            // A path that needs no stack frame.
            let (cond, at) = (this.condition(1), this.masked(511));
            this.line(format!("br {cond}, early, late\nearly:\n%e = peek i64 %m, {at}\nret %e, %a\nlate:"));
        }
        for at in 0..this.choose(16) {
            let var = this.compute(format!("add i64 {}, {at}", this.vars[at % 2]));
            this.vars.push(var);
        }
        while this.choices.len() > 0 {
            this.statement(3);
        }
        let mut sum = this.compute(format!("ftosi f64 {} to i64", this.float));
        for var in this.vars.clone() {
            let scaled = this.compute(format!("mul i64 {sum}, 31"));
            sum = this.compute(format!("add i64 {scaled}, {var}"));
        }
        let other = this.var();
        this.out + &format!("ret {other}, {sum}\n}}\n")
    }

    fn choose(&mut self, count: usize) -> usize {
        self.choices.next().map_or(0, |&choice| usize::from(choice) % count)
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn line(&mut self, line: String) {
        writeln!(self.out, "{line}").unwrap();
    }

    fn compute(&mut self, op: String) -> String {
        let name = self.name("%v");
        self.line(format!("{name} = {op}"));
        name
    }

    fn var(&mut self) -> String {
        let at = self.choose(self.vars.len());
        self.vars[at].clone()
    }

    fn masked(&mut self, mask: u64) -> String {
        let var = self.var();
        self.compute(format!("and i64 {var}, {mask}"))
    }

    fn assign(&mut self, value: String) {
        let at = self.choose(self.vars.len());
        self.vars[at] = value;
    }

    /// An edge to `label` that passes the whole state, and then `extra`.
    fn edge(&self, label: &str, extra: &str) -> String {
        format!("{label}({}, {}, {}{extra})", self.vars.join(", "), self.float, self.limit)
    }

    fn join(&mut self, label: &str, extra: &str) {
        self.vars = (0..self.vars.len()).map(|_| self.name("%p")).collect();
        (self.float, self.limit) = (self.name("%p"), self.name("%p"));
        let params: String = self.vars.iter().map(|var| format!("{var}: i64, ")).collect();
        self.line(format!("{label}({params}{}: f64, {}: i64{extra}):", self.float, self.limit));
    }

    fn body(&mut self, depth: usize) {
        for _ in 0..self.choose(5) {
            self.statement(depth - 1);
        }
    }

    /// Runs `then` and a body if `cond`.
    fn when(&mut self, cond: &str, depth: usize, then: impl FnOnce(&mut Self)) {
        let (arm, done) = (self.name("arm"), self.name("done"));
        self.line(format!("br {cond}, {arm}, {}\n{arm}:", self.edge(&done, "")));
        then(self);
        self.body(depth);
        self.line(format!("jump {}", self.edge(&done, "")));
        self.join(&done, "");
    }

    fn condition(&mut self, mask: u64) -> String {
        let bits = self.masked(mask);
        self.compute(format!("eq i64 {bits}, 1"))
    }

    fn statement(&mut self, depth: usize) {
        match self.choose(if depth == 0 { 10 } else { 15 }) {
            0..=2 => {
                let op = ["add", "xor", "sub", "mul", "rotl", "umin"][self.choose(6)];
                let (a, b) = (self.var(), if self.choose(3) == 0 { "7".into() } else { self.var() });
                let value = self.compute(format!("{op} i64 {a}, {b}"));
                self.assign(value);
            }
            3 => {
                let bits = self.masked(255);
                let float = self.compute(format!("sitof i64 {bits} to f64"));
                self.float = self.compute(format!("sub f64 {float}, {}", self.float));
            }
            4 | 5 => self.access(),
            6 => self.arena(),
            7 => {
                // Rarely, a limit that some accesses pass.
                let bits = self.masked(255);
                self.limit = self.compute(format!("add i64 {bits}, 200"));
            }
            8 => self.call(0),
            9 => {
                let (cond, thrown, throws, on) =
                    (self.condition(3), self.var(), self.name("throws"), self.name("on"));
                self.line(format!("br {cond}, {throws}, {on}\n{throws}:\nthrow {thrown}\n{on}:"));
            }
            10 | 11 => self.call(depth),
            12 => {
                let cond = self.condition(1);
                self.when(&cond, depth, |_| {});
            }
            _ => self.repeat(depth),
        }
    }

    fn access(&mut self) {
        let (start, offset, ty) =
            (self.masked(127), self.choose(90), ["i8", "i16", "i32", "i64"][self.choose(4)]);
        let at = self.compute(format!("add i64 {start}, {offset}"));
        let position = format!("!1:{}", self.names);
        if self.choose(2) == 0 {
            let value = self.compute(format!("peek {ty} %m, {at}, {} {position}", self.limit));
            let value = if ty == "i64" { value } else { self.compute(format!("zext {ty} {value} to i64")) };
            self.assign(value);
        } else {
            let value = self.var();
            let value = if ty == "i64" { value } else { self.compute(format!("trunc i64 {value} to {ty}")) };
            self.line(format!("poke {ty} %m, {at}, {value}, {} {position}", self.limit));
        }
    }

    fn arena(&mut self) {
        let offset = match self.choose(8) {
            0..4 => (4 * self.choose(6)).to_string(),
            4..7 => self.masked(31),
            _ => self.masked(8191),
        };
        let place = self.compute(format!("arena {offset} to ref<i64>"));
        if self.choose(2) == 0 {
            let value = self.compute(format!("load i64 {place}"));
            self.assign(value);
        } else {
            let value = self.var();
            self.line(format!("store i64 {place}, {value}"));
        }
    }

    /// A call, under `try` unless `depth` is 0.
    fn call(&mut self, depth: usize) {
        let (later, number) = (FUNCTIONS - self.number, self.number);
        let callee = match (self.choose(4), self.choose(later)) {
            (0 | 1, 0) => "@host".into(),
            (0 | 1, entry) => format!("@f{}", number + entry),
            (2, entry) => format!("@t{number}[{entry}]"),
            _ => {
                let (bits, count) = (self.masked(63), later + usize::from(self.choose(8) == 7));
                format!("@t{number}[{}]", self.compute(format!("urem i64 {bits}, {count}")))
            }
        };
        let (call, [threw, thrown, x, y]) =
            (format!("call {callee}({}, {}, %m)", self.var(), self.var()), [(); 4].map(|()| self.name("%r")));
        self.line(match depth {
            0 => format!("{x}, {y} = {call}"),
            _ => format!("{threw}, {thrown}, {x}, {y} = try {call}"),
        });
        self.assign(x);
        self.assign(y);
        match self.choose(4) {
            _ if depth == 0 => {}
            0 => self.assign(thrown),
            1 => {
                let (again, on) = (self.name("again"), self.name("on"));
                self.line(format!("br {threw}, {again}, {on}\n{again}:\nthrow {thrown}\n{on}:"));
            }
            _ => self.when(&threw, depth, |this| this.assign(thrown)),
        }
    }

    fn repeat(&mut self, depth: usize) {
        let (count, head, done, counter) =
            (self.masked(3), self.name("head"), self.name("done"), self.name("%i"));
        self.line(format!("jump {}", self.edge(&head, ", 0")));
        self.join(&head, &format!(", {counter}: i64"));
        self.body(depth);
        self.body(depth);
        let (next, more) = (
            self.compute(format!("add i64 {counter}, 1")),
            self.compute(format!("ult i64 {counter}, {count}")),
        );
        self.line(format!("br {more}, {}, {done}\n{done}:", self.edge(&head, &format!(", {next}"))));
    }
}
