//! The renderer on a GPU: under each Vulkan scheduler and, on an NVIDIA card, as a PTX kernel.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use xirc::vulkan::{Device, Kind};

use super::Args;
use super::run::number_after;
use super::tools::{CLANG, Tools};

/// The side of the image on a GPU, and on a device that is a CPU, where that would take many minutes.
const SIDE: usize = 1024;
const SIDE_ON_CPU: usize = 64;
const SAMPLES: usize = 64;

/// One way to render, which leaves its image in the file `image`.
struct Way {
    name: String,
    command: Command,
    /// Whether its image must be the CPU's.
    is_exact: bool,
    seconds: f64,
    differing: usize,
}

impl Way {
    fn new(name: impl Into<String>, command: Command, is_exact: bool) -> Self {
        Self { name: name.into(), command, is_exact, seconds: f64::INFINITY, differing: 0 }
    }
}

/// Prints the part `gpu`, and says how many ways were measured.
pub(super) fn compare(tools: &Tools, args: &Args) -> Result<usize> {
    let renderer = crate::workspace_root().join("fixtures/workloads/renderer.xir");
    let is_cpu = Device::open(&Default::default())?.description().kind == Kind::Cpu;
    let side = args.size.unwrap_or(if is_cpu { SIDE_ON_CPU } else { SIDE });
    let image = tools.path("image");
    print!("\n{}", tools.complete(&mut tools.xirc_command("devices"))?.stdout);
    let run = |options: &str| {
        let mut command = tools.xirc("run", &renderer);
        let batch = format!(
            "--time --instances {0} --arg={side} --arg={SAMPLES} --arg=[0*{1}]",
            side * side,
            3 * side * side
        );
        command
            .args(batch.split(' ').chain(options.split_whitespace()))
            .arg(format!("--out=image={}", image.display()));
        command
    };
    let mut ways = vec![Way::new("CPU, every core", run("--scheduler persistent"), true)];
    for (scheduler, floats) in
        [("serial", ""), ("wavefront", ""), ("serial", "--fast-math"), ("wavefront", "--fast-math")]
    {
        let command = run(&format!("--engine vulkan --scheduler {scheduler} {floats}"));
        ways.push(Way::new(format!("Vulkan, {scheduler} {floats}"), command, floats.is_empty()));
    }
    let has_nvidia = Command::new("nvidia-smi").arg("-L").output().is_ok_and(|it| it.status.success());
    let headers = env::var_os("CUDA_HOME").map_or("/usr/local/cuda".into(), PathBuf::from).join("include");
    let has_cuda =
        has_nvidia && [&*headers, "/usr/include".as_ref()].iter().any(|it| it.join("cuda.h").exists());
    for (name, option) in
        [("PTX", "--layout=soa"), ("PTX, fused", "--fused")].into_iter().filter(|_| has_cuda)
    {
        let mut command = ptx_host(tools, &renderer, option, &headers)?;
        command.args([side, SAMPLES].map(|it| it.to_string())).arg(&image);
        ways.push(Way::new(name, command, true));
    }

    let mut reference = None;
    for _ in 0..args.rounds.get() {
        for way in &mut ways {
            way.seconds = way.seconds.min(number_after("run", &tools.complete(&mut way.command)?.stderr)?);
            let got = fs::read(&image)?;
            fs::remove_file(&image)?;
            ensure!(got.len() == 12 * side * side, "{} wrote an image of another size", way.name);
            let want: &Vec<u8> = reference.get_or_insert_with(|| got.clone());
            way.differing =
                way.differing.max(want.chunks(12).zip(got.chunks(12)).filter(|(a, b)| a != b).count());
        }
    }
    println!("\nThe renderer, {side} x {side} pixels of {SAMPLES} samples, with transfers.");
    println!("{:32}{:>9}{:>28}", "", "seconds", "pixels unlike the CPU's");
    ways.iter().for_each(|way| println!("{:32}{:9.3}{:28}", way.name, way.seconds, way.differing));
    let best = |maker| {
        ways.iter()
            .filter(|way| way.is_exact && way.name.starts_with(maker))
            .map(|way| way.seconds)
            .reduce(f64::min)
    };
    match best("Vulkan").zip(best("PTX")) {
        Some((vulkan, ptx)) => println!(
            "The faster exact Vulkan scheduler takes {:.2} of the faster PTX kernel's time.",
            vulkan / ptx
        ),
        None if has_nvidia => println!("PTX was left out: there is no `cuda.h`; set CUDA_HOME."),
        None => println!("PTX was left out: `nvidia-smi` finds no GPU."),
    }
    ensure!(
        ways.iter().all(|way| !way.is_exact || way.differing == 0),
        "an image that must be the CPU's is not"
    );
    Ok(ways.len())
}

/// Builds the kernel with `option`, and `examples/gpu/cuda.c` around it. The command lacks the size, the samples and
/// the image.
fn ptx_host(tools: &Tools, renderer: &Path, option: &str, headers: &Path) -> Result<Command> {
    let folder = tools.path(option);
    fs::create_dir(&folder)?;
    let [text, ptx, host] = ["renderer.ll", "renderer.ptx", "render"].map(|name| folder.join(name));
    tools.complete(
        tools.xirc("emit", renderer).args(["--llvm", "--target=nvptx64", option, "-o"]).arg(&text),
    )?;
    // By default LLVM names a version of PTX that only the newest drivers load.
    let flags = "-O2 --target=nvptx64-nvidia-cuda -march=sm_75 --cuda-feature=+ptx63 -nogpulib -S -o";
    tools.complete(tools.command(CLANG).args(flags.split(' ')).args([&ptx, &text]))?;
    let mut build = tools.command(CLANG);
    build
        .arg("-I")
        .arg(&folder)
        .arg("-I")
        .arg(headers)
        .arg(crate::workspace_root().join("examples/gpu/cuda.c"));
    tools.complete(build.args(["-O2", "-l:libcuda.so.1", "-o"]).arg(&host))?;
    let mut command = tools.command(host);
    command.arg(ptx);
    Ok(command)
}
