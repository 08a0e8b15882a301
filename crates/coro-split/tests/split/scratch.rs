//! Random programs that are dense in what lets a frame be smaller than its live values: arrays that are filled
//! again or only nearly so, callees that flags steer, counters, and narrow uses of wide values.

use fastrand::Rng;

const RECORD: &str = "{[9 x i64], [9 x i64], [3 x [3 x i64]], [3 x {i64, i64}]}";
const PARAMS: &str = "%k: bool, %x: i64, %y: i8, %p: ref<RECORD>, %q: ref<[9 x i64]>";

pub(crate) fn scratch(seed: u64) -> String {
    let mut writer = Writer { rng: Rng::with_seed(seed), text: String::new(), names: 0, func: 0 };
    let heads =
        ["fn @f0(PARAMS)", "coro @f1(PARAMS)", "coro @f2(PARAMS)", "coro @main(%k: bool, %x: i64, %y: i8)"];
    for (func, head) in heads.into_iter().enumerate() {
        writer.func = func;
        writer.line(format!("{head} {{\nstart:\n%s = alloca RECORD\n%t = alloca [9 x i64]"));
        writer.line("%w = sext i8 %y to i64\n%z = mul i64 %x, 77".into());
        if func == 3 {
            writer.line("%p = alloca RECORD\n%q = alloca [9 x i64]".into());
        }
        (0..writer.rng.usize(1..[3, 4, 3, 10][func])).for_each(|_| writer.statement(2));
        (0..[0, 0, 2, 2][func]).for_each(|_| writer.call(func - 1));
        writer.line("ret\n}".into());
    }
    format!("extern @print_i64(i64)\n{}", writer.text).replace("PARAMS", PARAMS).replace("RECORD", RECORD)
}

struct Writer {
    rng: Rng,
    text: String,
    names: usize,
    func: usize,
}

impl Writer {
    fn line(&mut self, line: String) {
        self.text += &(line + "\n");
    }

    fn name(&mut self) -> usize {
        self.names += 1;
        self.names
    }

    fn define(&mut self, op: String) -> String {
        let name = self.name();
        self.line(format!("%{name} = {op}"));
        format!("%{name}")
    }

    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.rng.usize(..choices.len())].to_owned()
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn field(&mut self, field: usize) -> String {
        let record = self.pick(&["%p", "%p", "%s"]);
        self.define(format!("gep {record}, {field}"))
    }

    fn array(&mut self) -> String {
        let field = self.rng.usize(..4);
        if field < 2 { self.field(field) } else { self.pick(&["%q", "%q", "%t"]) }
    }

    fn store(&mut self, base: &str, index: &str) {
        let (place, value) = (self.define(format!("gep {base}, {index}")), self.name());
        self.line(format!("store i64 {place}, {value}"));
    }

    fn print(&mut self, base: &str, index: &str) {
        let place = self.define(format!("gep {base}, {index}"));
        let value = self.define(format!("load i64 {place}"));
        self.line(format!("call @print_i64({value})"));
    }

    fn flag(&mut self) -> String {
        let (op, limit) = (self.pick(&["eq", "slt", "ugt"]), self.pick(&["0", "2", "%x"]));
        match self.rng.u8(..4) {
            0 => self.define(format!("{op} i64 %z, {limit}")),
            1 => self.define(format!("{op} i64 %x, {limit}")),
            _ => "%k".into(),
        }
    }

    fn suspend(&mut self) {
        if self.func > 0 {
            let name = self.name();
            self.line(format!("suspend T{name}\nb{name}:\nresume T{name}"));
        }
    }

    /// A loop over `0..len` in some order and form. If `sloppy`, it may miss some turns.
    fn count(&mut self, len: i64, sloppy: bool, body: &mut dyn FnMut(&mut Self, &str)) {
        let (n, ty) = (self.name(), self.pick(&["i64", "i64", "i32", "i8"]));
        let [low, high] =
            [0, len - 1].map(|end| end + i64::from(sloppy && self.one_in(8)) * (1 - 2 * end.signum()));
        let (first, last, step) = if self.one_in(3) { (high, low, -1) } else { (low, high, 1) };
        let (stride, form) = (1 + i64::from(sloppy && self.one_in(8)), self.rng.u8(..3));
        // The last value that stays.
        let (tested, stays) = [("i", last), ("j", last), ("i", last - step)][usize::from(form)];
        let (stay, leave, limit) = match (self.rng.u8(..3), step) {
            (0, _) if stride == 1 => ("ne", "eq", stays + step),
            (1, 1) => ("ult", "uge", stays + 1),
            (_, 1) => ("sle", "sgt", stays),
            _ => ("sgt", "sle", stays - 1),
        };
        let stride = if form == 2 { step } else { stride * step };
        let test = |this: &mut Self, on: String| {
            let straight = this.rng.bool();
            this.line(match straight {
                true => format!("%c{n} = {stay} {ty} %{tested}{n}, {limit}\nbr %c{n}, {on}, x{n}"),
                false => format!("%c{n} = {leave} {ty} %{tested}{n}, {limit}\nbr %c{n}, x{n}, {on}"),
            });
        };
        // Some front ends keep their counters in slots.
        let in_slot = self.one_in(3);
        let head = |value: &str| if in_slot { format!("h{n}") } else { format!("h{n}({value})") };
        if in_slot {
            self.line(format!("%a{n} = alloca {ty}\nstore {ty} %a{n}, {first}"));
        }
        let entry = match sloppy && self.one_in(6) {
            true => format!("br {}, {}, x{n}", self.flag(), head(&first.to_string())),
            false => format!("jump {}", head(&first.to_string())),
        };
        self.line(format!("{entry}\n{}:", head(&format!("%i{n}: {ty}"))));
        if in_slot {
            self.line(format!("%i{n} = load {ty} %a{n}"));
        }
        self.line(format!("%j{n} = add {ty} %i{n}, {stride}"));
        if form == 0 {
            test(self, format!("b{n}"));
            self.line(format!("b{n}:"));
        }
        if sloppy && self.one_in(5) {
            let (flag, skip) = (self.flag(), self.pick(&["x", "l"]));
            self.line(format!("br {flag}, {skip}{n}, m{n}\nm{n}:"));
        }
        let index =
            if ty == "i64" { format!("%i{n}") } else { self.define(format!("sext {ty} %i{n} to i64")) };
        body(self, &index);
        if self.one_in(10) {
            self.suspend();
        }
        self.line(format!("jump l{n}\nl{n}:"));
        if in_slot {
            self.line(format!("store {ty} %a{n}, %j{n}"));
        }
        let again = head(&format!("%j{n}"));
        if form == 0 {
            self.line(format!("jump {again}"))
        } else {
            test(self, again)
        }
        self.line(format!("x{n}:"));
    }

    /// Some array, and its field in a record if its elements are not numbers.
    fn target(&mut self) -> (String, usize) {
        match self.rng.usize(..8) {
            field @ (2 | 3) => (self.field(field), field),
            _ => (self.array(), 0),
        }
    }

    /// Writes or prints every number of `array`.
    fn sweep(&mut self, (array, field): &(String, usize), writes: bool) {
        let other = self.array();
        let visit = |this: &mut Self, base: &str, index: &str| {
            if !writes {
                return this.print(base, index);
            }
            if this.one_in(8) {
                let from = this.pick(&["0", "8"]);
                this.print(&other, &from);
            }
            this.store(base, index);
        };
        if *field == 0 && writes && self.one_in(3) {
            for at in 0..9 {
                match self.rng.u8(..30) {
                    0 => continue,
                    1 => self.suspend(),
                    _ => {}
                }
                visit(self, array, &at.to_string());
            }
        } else if *field == 0 {
            self.count(9, writes, &mut |this, index| visit(this, array, index));
        } else {
            self.count(3, writes, &mut |this, index| {
                let row = this.define(format!("gep {array}, {index}"));
                let parts = [&["0", "1"][..], &["0", "1"], &["0"], &["1"]][this.rng.usize(..4)];
                match field {
                    2 => this.count(3, writes, &mut |this, index| visit(this, &row, index)),
                    _ => parts.iter().for_each(|at| visit(this, &row, at)),
                }
            });
        }
    }

    fn call(&mut self, callee: usize) {
        let flag = self.pick(&["true", "false", "true", "false", "%k"]);
        let (number, record) = (self.pick(&["%x", "%w", "0", "2"]), self.pick(&["%p", "%s"]));
        let array = match self.rng.u8(..3) {
            0 => self.define("alloca [9 x i64]".into()),
            1 => "%q".into(),
            _ => self.array(),
        };
        self.line(format!("call @f{callee}({flag}, {number}, %y, {record}, {array})"));
        if self.rng.bool() {
            self.count(9, false, &mut |this, index| this.print(&array, index));
        }
    }

    fn statement(&mut self, depth: u8) {
        match self.rng.u8(..16) {
            0..3 => self.suspend(),
            3..6 => {
                let (target, writes) = (self.target(), self.rng.bool());
                self.sweep(&target, writes);
            }
            6..9 => {
                let target = self.target();
                self.sweep(&target, true);
                self.suspend();
                self.sweep(&target, true);
                self.sweep(&target, false);
            }
            9..12 if self.func > 0 => {
                let callee = self.rng.usize(..self.func);
                self.call(callee);
            }
            12 | 13 if depth > 0 => {
                let (n, flag) = (self.name(), self.flag());
                self.line(format!("br {flag}, b{n}, m{n}"));
                for arm in ["b", "m"] {
                    self.line(format!("{arm}{n}:"));
                    (0..self.rng.u8(..4)).for_each(|_| self.statement(depth - 1));
                    self.line(format!("jump x{n}"));
                }
                self.line(format!("x{n}:"));
            }
            14 if depth > 0 => self.count(3, true, &mut |this, index| {
                (0..3).for_each(|_| this.statement(0));
                this.line(format!("call @print_i64({index})"));
            }),
            _ => {
                let op = self.pick(&["copy i64 %w", "and i64 %z, 5", "lshr i64 %z, 58", "and i64 %x, 1"]);
                let value = self.define(op);
                self.line(format!("call @print_i64({value})"));
            }
        }
    }
}
