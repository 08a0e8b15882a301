//! Random programs that are dense in what `xir-gen` has little of: callees with many sites that take flags and
//! aliased references, suspend on some paths only, and transfer.

use fastrand::Rng;

const BLOCKS: usize = 6;

pub(crate) fn tangle(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let (count, len) = (rng.usize(2..5), [2, 3, 12][rng.usize(..3)]);
    let record = format!("{{bool, i64, [{len} x i64]}}");
    let mut text = format!(
        "extern @print_i64(i64)
         coro @main(%c: bool, %x: i64) -> bool {{\nstart:\n%p = alloca {record}\n%q = alloca i64\n%fuel = alloca i64
           %r = call @f0(%c, %x, %p, %q, %fuel)\nret %r\n}}\n"
    );
    for func in 0..count {
        let mut body = Body { rng: &mut rng, text: String::new(), func, count, len, values: 0 };
        body.blocks();
        text += &format!(
            "coro @f{func}(%c: bool, %x: i64, %p: ref<{record}>, %q: ref<i64>, %fuel: ref<i64>) -> bool {{\nstart:
               %f = alloca bool\n%g = alloca bool\n%v = alloca i64\n%s = alloca {record}\n%t = alloca {record}
               jump b0\n{}}}\n",
            body.text
        );
    }
    text
}

struct Body<'a> {
    rng: &'a mut Rng,
    text: String,
    func: usize,
    count: usize,
    len: usize,
    values: usize,
}

impl Body<'_> {
    fn line(&mut self, line: String) {
        self.text += &(line + "\n");
    }

    fn define(&mut self, op: String) -> String {
        self.values += 1;
        self.line(format!("%{} = {op}", self.values));
        format!("%{}", self.values)
    }

    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.rng.usize(..choices.len())].to_owned()
    }

    fn record(&mut self) -> String {
        self.pick(&["%p", "%s", "%t"])
    }

    fn flag_place(&mut self) -> String {
        let record = self.record();
        if self.rng.u8(..5) == 0 { self.define(format!("gep {record}, 0")) } else { self.pick(&["%f", "%g"]) }
    }

    fn flag(&mut self) -> String {
        match self.rng.u8(..6) {
            0 | 1 => self.pick(&["true", "false", "%c"]),
            2 => {
                let number = self.number();
                self.define(format!("slt i64 {number}, 3"))
            }
            _ => {
                let place = self.flag_place();
                self.define(format!("load bool {place}"))
            }
        }
    }

    fn number_place(&mut self) -> String {
        let record = self.record();
        match self.rng.u8(..4) {
            0 => self.define(format!("gep {record}, 1")),
            1 => {
                let (array, spent) =
                    (self.define(format!("gep {record}, 2")), self.define("load i64 %fuel".into()));
                let index = self.define(format!("urem i64 {spent}, {}", self.len));
                self.define(format!("gep {array}, {index}"))
            }
            _ => self.pick(&["%v", "%q"]),
        }
    }

    fn number(&mut self) -> String {
        let (place, other) = (self.number_place(), self.pick(&["%x", "1", "5"]));
        let loaded = self.define(format!("load i64 {place}"));
        if self.rng.bool() { self.define(format!("add i64 {loaded}, {other}")) } else { other }
    }

    fn statement(&mut self) {
        let line = match self.rng.u8(..12) {
            0..3 => format!("store bool {}, {}", self.flag_place(), self.flag()),
            3 | 4 => format!("store i64 {}, {}", self.number_place(), self.number()),
            5 | 6 => format!("call @print_i64({})", self.number()),
            7 if self.rng.bool() => format!("assign {}, {}", self.record(), self.record()),
            7 => format!("splat {}, {}", self.record(), self.pick(&["0", "2"])),
            _ if self.func + 1 < self.count => {
                let callee = self.rng.usize(self.func + 1..self.count);
                let args = [self.flag(), self.number(), self.record(), self.number_place()].join(", ");
                let result = self.define(format!("call @f{callee}({args}, %fuel)"));
                format!("store bool {}, {result}", self.flag_place())
            }
            _ => return,
        };
        self.line(line);
    }

    fn blocks(&mut self) {
        let mut waits = false;
        for at in 0..BLOCKS {
            self.line(format!("b{at}:"));
            if waits {
                self.line(format!("resume T{}_{at}", self.func));
            }
            (0..self.rng.u8(..4)).for_each(|_| self.statement());
            let ahead = |this: &mut Self| this.rng.usize(at + 1..BLOCKS);
            let kind = if at + 1 == BLOCKS { 0 } else { self.rng.u8(..16) };
            waits = (1..5).contains(&kind);
            let line = match kind {
                0 => format!("ret {}", self.flag()),
                1 => format!(
                    "suspend T{}_{}, ext X queued(read_write bool %f, read i64 %x)",
                    self.func,
                    at + 1
                ),
                2..5 => format!("suspend T{}_{}", self.func, at + 1),
                5..8 => {
                    let before = self.define("load i64 %fuel".into());
                    let spent = self.define(format!("add i64 {before}, 1"));
                    self.line(format!("store i64 %fuel, {spent}"));
                    let more = self.define(format!("slt i64 {spent}, 6"));
                    format!("br {more}, b{}, b{}", self.rng.usize(..=at), at + 1)
                }
                _ => format!("br {}, b{}, b{}", self.flag(), at + 1, ahead(self)),
            };
            self.line(line);
        }
    }
}
