//! What a host and a reader get from a layout.

use frame_layout::{Error, Home, Interface, Layout, Options, Storage};
use xir_core::{Const, Module};

const SOURCE: &str = "xir 1
coro @main(%n: i64, %flag: bool, %x: f32) -> i64 {
start:
  %reply = alloca i16
  suspend Ask, export flag bool %flag, export x f32 %x, ext Answer resumed(write i16 %reply)
woken:
  resume Ask
  %short = load i16 %reply
  %wide = sext i16 %short to i64
  %sum = add i64 %n, %wide
  ret %sum
}";

fn lay_out(text: &str, options: &Options) -> Result<Layout, Error> {
    let module = Module::parse(text).unwrap();
    let certificate =
        coro_analysis::analyze(&module, module.func("main").unwrap(), &Default::default()).unwrap();
    frame_layout::layout(&module, &certificate, options)
}

fn interface(storage: Storage) -> Interface {
    lay_out(SOURCE, &Options::default()).unwrap().interface(storage, false).unwrap()
}

#[test]
fn fields_are_found_by_name_in_every_storage() {
    let (aos, soa) = (interface(Storage::Aos), interface(Storage::Soa { lanes: 5 }));
    let fields = |interface: &Interface| {
        let token = interface.token(interface.token_number("Ask").unwrap()).unwrap();
        [
            token.export("flag"),
            token.export("x"),
            Some(token.extension("Answer").unwrap().bindings()[0].field()),
        ]
        .map(|field| *field.unwrap())
    };
    let values = [Const::from(true), 1.5f32.into(), (-2i16).into()];
    let (mut tile, mut frame) = (vec![0; soa.tile_bytes()], vec![0; aos.frame_bytes()]);
    fields(&soa).iter().zip(values).for_each(|(field, value)| field.write(&mut tile, 3, value));
    soa.extract(&tile, 3, &mut frame);
    assert_eq!(fields(&aos).map(|field| field.read(&frame, 0)), values);
    assert_eq!(aos.fingerprint(), soa.fingerprint());
}

#[test]
fn a_damaged_interface_is_refused_or_stays_inside_its_tile() {
    let original = interface(Storage::Soa { lanes: 3 });
    let (bytes, mut refused) = (postcard::to_stdvec(&original).unwrap(), 0);
    assert_eq!(postcard::from_bytes::<Interface>(&bytes).unwrap(), original);
    for (at, byte) in (0..bytes.len()).flat_map(|at| [0, 7, 9, 64, 127].map(|byte| (at, byte))) {
        let mut damaged = bytes.clone();
        damaged[at] = byte;
        let Ok(interface) = postcard::from_bytes::<Interface>(&damaged) else {
            refused += 1;
            continue;
        };
        let (mut tile, lane) = (vec![0; interface.tile_bytes()], interface.lanes() - 1);
        interface.insert(&mut tile, lane, &vec![0xff; interface.frame_bytes()]);
        interface.finish(&mut tile, lane);
        assert_eq!(interface.waiting_at(&tile, lane), 0);
        for export in interface.tokens().iter().flat_map(|token| token.exports()) {
            assert_eq!(export.field().read(&tile, lane).ty(), export.field().ty());
        }
    }
    assert!(refused > 100);
}

#[test]
fn a_frame_over_the_limit_is_refused() {
    let mut options = Options::default();
    options.limit = 15;
    let error = lay_out(SOURCE, &options).unwrap_err();
    assert_eq!(error.to_string(), "the frame of @main needs 16 bytes, which is over the limit of 15");
}

#[test]
fn the_explanation_gives_each_value_its_place_and_its_use() {
    let mut module = Module::parse(SOURCE).unwrap().into_module();
    module.sources.push("ask.c".into());
    let add = module
        .funcs
        .values_mut()
        .flat_map(|func| func.blocks.values_mut())
        .flat_map(|block| &mut block.insts)
        .last();
    add.unwrap().pos = Some(xir_core::Pos::new(1.try_into().unwrap(), 12, 3));
    let layout = lay_out(&module.verify().unwrap().to_string(), &Options::default()).unwrap();
    let mut explanation = frame_layout::explain(&layout);
    let kept = &explanation.tokens[0].values[0];
    assert!(matches!(kept.home, Home::Frame { offset: 0, bits: 64, .. }));
    assert_eq!(
        (&*kept.name, &*kept.reason, kept.position.as_deref()),
        ("%n", "%sum = add in @main:woken", Some("ask.c:12:3"))
    );
    assert!(explanation.to_string().starts_with("frame of @main: 16 bytes; lower bound 15 bytes\n"));
    explanation.root = "a\"b\\".into();
    assert!(explanation.dot().starts_with(r#"digraph "a\"b\\" {"#));
}

#[test]
#[should_panic(expected = "lane 3 of a tile of 3")]
fn a_lane_past_the_last_is_not_taken_for_the_next_column() {
    let interface = interface(Storage::Soa { lanes: 3 });
    interface.insert(&mut vec![0; 2 * interface.tile_bytes()], 3, &vec![0; interface.frame_bytes()]);
}
