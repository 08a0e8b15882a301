//! Renders the path tracer of `fixtures/workloads/renderer.xir` to a PNG, as checked vector code on every core,
//! or with `--gpu` on the best Vulkan device.
//!
//! ```text
//! cargo run --release --example render -- [--gpu] [OUT.png [SIZE [SAMPLES]]]
//! ```

use std::error::Error;
use std::{env, fs};

use indicatif::{ProgressBar, ProgressStyle};
use xirc::runtime::schedule::{Batch, Supervisor, Threads, lanes_on_threads};
use xirc::vulkan::{Device, Program};
use xirc::xir::host::{Buf, Fault, Host};
use xirc::xir::{Const, Module, Verified};
use xirc::{Options, Pipeline};

const RENDERER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/workloads/renderer.xir");

/// The renderer calls no extern, so its host only watches pixels finish.
struct Progress<'a>(&'a ProgressBar);

impl Host for Progress<'_> {}

impl Supervisor for Progress<'_> {
    /// Nobody looks at a path between its stages, so its frame can stay in the vectors.
    fn watches(&self) -> bool {
        false
    }

    fn returned(&mut self, _pixel: u32, _: &[Const]) -> Result<(), Fault> {
        self.0.inc(1);
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let (flags, args): (Vec<_>, Vec<_>) = env::args().skip(1).partition(|arg| arg == "--gpu");
    let (on_gpu, mut args) = (!flags.is_empty(), args.into_iter());
    let path = args.next().unwrap_or("render.png".into());
    let size: u16 = args.next().map_or(Ok(320), |text| text.parse())?;
    let samples: u16 = args.next().map_or(Ok(256), |text| text.parse())?;

    let source = Module::parse(&fs::read_to_string(RENDERER)?)?;

    // One instance renders one pixel: the scheduler puts its number in the first parameter.
    let pixels = u32::from(size).pow(2);
    let mut image = vec![0.0_f32; 3 * pixels as usize];
    let (scalars, buffers) =
        ([0, size, samples].map(|value| i32::from(value).into()), [Buf::new(&mut image)]);
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} pixels, {eta} left")?;
    let bar = ProgressBar::new(pixels.into()).with_style(style);
    let batch = Batch::new(0..pixels, &scalars, &buffers);
    if on_gpu { render_on_gpu(&source, &batch, &bar) } else { render(&source, &batch, &bar) }?;
    bar.finish_and_clear();

    fs::write(&path, png(&image, size.into())?)?;
    println!("{path}: {size} x {size} pixels, {samples} samples each, in {:.1?}", bar.elapsed());
    Ok(())
}

fn render(source: &Verified, batch: &Batch<'_>, bar: &ProgressBar) -> Result<(), Box<dyn Error>> {
    let program = Pipeline::new(Options::default()).compile_lanes(source, None)?;
    match program.isa() {
        Ok(isa) => println!("on {} lanes of {isa}", isa.lanes()),
        Err(why) => println!("one pixel at a time, since {why}"),
    }
    bar.reset_elapsed();
    lanes_on_threads(&program, batch, &Threads::default(), || Progress(bar)).into_result()?;
    Ok(())
}

fn render_on_gpu(source: &Verified, batch: &Batch<'_>, bar: &ProgressBar) -> Result<(), Box<dyn Error>> {
    let (device, mut pipeline) = (
        Device::open(&Default::default()).map_err(|why| why.to_string())?,
        Pipeline::new(Options::default()),
    );
    let (split, interface) = pipeline.split(source)?.split.into_parts();
    let program =
        Program::new(&device, pipeline.kernels(split, &interface, &device.description().kernel_options())?)?;
    println!("on {}", device.description().name);
    bar.reset_elapsed();
    program.run(batch, &Default::default(), Progress(bar))?.into_result()?;
    Ok(())
}

fn png(image: &[f32], size: u32) -> Result<Vec<u8>, png::EncodingError> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, size, size);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&image.iter().copied().map(srgb).collect::<Vec<_>>())?;
    writer.finish()?;
    Ok(file)
}

fn srgb(linear: f32) -> u8 {
    let encoded = if linear <= 0.003_130_8 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 };
    (encoded * 255.0).round() as u8
}
