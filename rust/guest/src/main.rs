//! The command line of tosavk-guest.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use argh::FromArgs;
use tosavk_guest::{Array, Device, Error, Model, Result};

/// Runs a TOSA model on the host's GPU, from inside a virtual machine. Needs root and one free huge page.
#[derive(FromArgs)]
#[argh(example = "{command_name} model.tosa -i images.npy -o results")]
struct Arguments {
    /// a .tosa file, with its .safetensors file beside it if it is split
    #[argh(positional)]
    model: PathBuf,
    /// a .npy file for each input, in graph order or as NAME=FILE
    #[argh(option, short = 'i')]
    input: Vec<String>,
    /// write output_0.npy and so on into this folder
    #[argh(option, short = 'o')]
    output: Option<PathBuf>,
    /// give up on a run after this many seconds
    #[argh(option, from_str_fn(seconds))]
    timeout: Option<Duration>,
    /// run this many times, and give the last results and the median time (1)
    #[argh(option, default = "std::num::NonZeroU32::MIN")]
    repeat: std::num::NonZeroU32,
    /// the device's PCI address, such as 0000:00:01.0; by default the first there is
    #[argh(option)]
    pci: Option<String>,
}

fn seconds(text: &str) -> std::result::Result<Duration, String> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("not a positive number of seconds".into())
}

/// In graph order. Files without a name fill the places that are left.
fn read_inputs(model: &Model, given: &[String]) -> Result<Vec<Array>> {
    let mut paths = vec![None; model.inputs().len()];
    let mut unnamed = Vec::new();
    for argument in given {
        let after_name = |name: &str| argument.strip_prefix(name)?.strip_prefix('=');
        match model
            .inputs()
            .iter()
            .enumerate()
            .find_map(|(index, input)| Some((index, after_name(&input.name)?)))
        {
            Some((index, path)) if paths[index].is_none() => paths[index] = Some(path),
            Some((index, _)) => {
                return Err(Error::new(format!("input {}, is given twice", model.inputs()[index])));
            }
            None => unnamed.push(argument.as_str()),
        }
    }
    if given.len() > paths.len() {
        return Err(Error::new(format!("the model takes {} inputs, not {}", paths.len(), given.len())));
    }
    let mut unnamed = unnamed.into_iter();
    let read = |(path, input): (Option<&str>, _)| {
        Array::read(
            path.or_else(|| unnamed.next())
                .ok_or_else(|| Error::new(format!("input {input}, is missing")))?,
        )
    };
    paths.into_iter().zip(model.inputs()).map(read).collect()
}

fn run(arguments: &Arguments) -> Result<()> {
    let model = Model::open(&arguments.model)?;
    let inputs = read_inputs(&model, &arguments.input)?;
    let device = Device::open(arguments.pci.as_deref())?;
    let mut session = device.load(&model)?;
    let (mut outputs, mut times) = (Vec::new(), Vec::new());
    for _ in 0..arguments.repeat.get() {
        let start = Instant::now();
        outputs = session.run(&inputs, arguments.timeout)?;
        times.push(start.elapsed());
    }

    if let Some(folder) = &arguments.output {
        fs::create_dir_all(folder).map_err(|cause| Error::new(format!("cannot make {folder:?}: {cause}")))?;
        for (index, array) in outputs.iter().enumerate() {
            array.write(folder.join(format!("output_{index}.npy")))?;
        }
    }
    for (index, output) in model.outputs().iter().enumerate() {
        println!("output {index}: {output}");
    }
    times.sort();
    println!("a run took {:.2?}, with its copies", times[times.len() / 2]);
    Ok(())
}

fn main() -> ExitCode {
    match run(&argh::from_env()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tosavk-guest: error: {error}");
            ExitCode::FAILURE
        }
    }
}
