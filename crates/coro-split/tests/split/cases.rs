//! Small programs that each show one promise.

use crate::harness::Subject;

#[test]
fn an_export_shares_the_field_of_the_slot_that_it_was_loaded_from() {
    let subject = Subject::parse(
        "coro @main(%n: i64) -> i64 {
         start:
           %i = alloca i64
           store i64 %i, %n
           %seen = load i64 %i
           suspend Item, export value i64 %seen, export kind i32 7
         next:
           resume Item
           %r = load i64 %i
           ret %r
         }",
        &[5],
    );
    subject.agrees(0);
    assert_eq!(subject.layout.lower_bound(), 9);
}
