//! Small corpora of drawn faces and of noise.

use fer_audit::internals::{Emotion, Manifest, Picture, Style, Suite, draw, lock};
use rand::Rng;

use crate::support::Sandbox;

/// `quick.toml`, a recipe that trains in a moment.
pub const RECIPE: &str = r#"name = "quick"
kind = "recipe"
backbone = "small"
weights = "random"
size = 32
epochs = 3
learning_rate = 0.05
batch_size = 16
seeds = 1
"#;
/// Audits `quick.toml` into `audits/quick`.
pub const CERTIFY: &str = "certify --candidate quick.toml --device cpu";

/// Compares a text with its file in `snapshots/`.
#[macro_export]
macro_rules! snapshot {
    ($name:expr, $text:expr) => {
        insta::with_settings!({snapshot_path => std::path::absolute("snapshots").unwrap(), prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!($name, $text);
        })
    };
}

/// Settings under which a property is tried on the same cases every time.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(2013);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

/// A grey picture as a PGM file.
pub fn pgm(picture: &Picture) -> Vec<u8> {
    let header = format!("P5\n{} {}\n255\n", picture.width, picture.height);
    [header.as_bytes(), &picture.pixels].concat()
}

/// A PGM file of random pixels, which differ from those of any other name.
pub fn noise(name: &str) -> Vec<u8> {
    const SIZE: usize = 16;
    let mut pixels = vec![0; SIZE * SIZE];
    fer_audit::internals::random::stream(name, &[]).fill_bytes(&mut pixels);
    pgm(&Picture {
        width: SIZE,
        height: SIZE,
        channels: 1,
        pixels,
    })
}

/// A suite's entry for the corpus in the folder of that name.
pub fn entry(name: &str, layout: &str, more: &str) -> String {
    format!(
        r#"
[[corpus]]
name = "{name}"
root = "{name}"
layout = "{layout}"
setting = "lab"
framing = "cropped"
{more}
"#
    )
}

impl Sandbox {
    /// A suite of one corpus, `a`.
    pub fn suite_of(&self, layout: &str, more: &str) {
        self.write(
            "fer-audit.toml",
            format!("name = \"test\"\n{}", entry("a", layout, more)),
        );
    }

    /// Writes an image of noise at each path.
    pub fn images<'a>(&self, paths: impl IntoIterator<Item = &'a str>) {
        for path in paths {
            self.write(path, noise(path));
        }
    }

    /// Reads the manifest of a locked corpus.
    pub fn manifest(&self, name: &str) -> Manifest {
        Manifest::parse(self.read(&format!("manifests/{name}.jsonl")).as_bytes()).unwrap()
    }

    /// Corpora named a, b, c and so on, each of its own people in one of the demo's styles, and `quick.toml`.
    pub fn drawn(styles: &[usize], people: u32) -> Self {
        let sandbox = Self::new();
        let mut suite = "name = \"test\"\nbaseline = \"quick.toml\"\n".to_owned();
        let mut first_person = 0;
        for (name, &style) in ('a'..).zip(styles) {
            let style = &Style::ALL[style];
            let corpus = entry(
                &name.to_string(),
                "pattern",
                "pattern = \"{subject}_{label}.pgm\"",
            );
            suite += &corpus.replace("\"lab\"", &format!("\"{}\"", style.setting));
            for person in first_person..first_person + people {
                for emotion in Emotion::ALL {
                    let image = pgm(&draw(style, person, emotion));
                    sandbox.write(&format!("{name}/p{person}_{emotion}.pgm"), image);
                }
            }
            first_person += 1000;
        }
        sandbox.write("fer-audit.toml", suite);
        sandbox.write("quick.toml", RECIPE);
        sandbox
    }
}

/// Audits `it.toml` into `audits/it`.
pub const AUDIT: &str = "certify --candidate it.toml --device cpu";

/// A test image, and the PNG that a candidate is shown of it.
pub struct TestImage {
    pub corpus: String,
    pub path: String,
    pub label: Emotion,
    pub png: Vec<u8>,
}

/// `label`, or if `wrong`, the class after it.
pub fn unless(wrong: bool, label: Emotion) -> Emotion {
    Emotion::ALL[(label.index() + usize::from(wrong)) % Emotion::ALL.len()]
}

impl Sandbox {
    /// Corpora of noise named a, b and so on, each with one of `keys`. Each person shows every class.
    pub fn noisy(people: u32, keys: &[&str]) -> Self {
        let sandbox = Self::new();
        let mut suite = "name = \"test\"\n".to_owned();
        for (name, keys) in ('a'..).zip(keys) {
            suite += &entry(
                &name.to_string(),
                "pattern",
                &format!("pattern = \"{{subject}}_{{side}}_{{label}}.pgm\"\n{keys}"),
            );
            for person in 0..people {
                let side = if person % 2 == 0 { "left" } else { "right" };
                for class in Emotion::ALL {
                    let path = format!("{name}/p{person:03}_{side}_{class}.pgm");
                    sandbox.write(&path, noise(&path));
                }
            }
        }
        sandbox.write("fer-audit.toml", suite);
        sandbox
    }

    /// Two corpora that are targets only, and may be uploaded.
    pub fn targets(people: u32) -> Self {
        Self::noisy(people, &["split = \"test\"\nupload = true"; 2])
    }

    /// The test images, in the order of an audit's rows.
    pub fn test_images(&self) -> Vec<TestImage> {
        let suite = Suite::load(&self.path("fer-audit.toml")).unwrap();
        let mut test_images = Vec::new();
        for corpus in lock::open(&suite, lock::Mode::Update).unwrap() {
            for entry in corpus.manifest.tests() {
                test_images.push(TestImage {
                    corpus: corpus.name().into(),
                    path: entry.path.clone(),
                    label: entry.label,
                    png: corpus.picture(entry).unwrap().png(),
                });
            }
        }
        test_images
    }

    /// Writes `it.toml`, a candidate of this kind with these further keys.
    pub fn candidate(&self, kind: &str, keys: &str) {
        self.write(
            "it.toml",
            format!("name = \"it\"\nkind = \"{kind}\"\n{keys}\n"),
        );
    }

    /// Makes `it.toml` a recorded candidate, with the answer that `script` gives for each test image, by its path.
    pub fn record(&self, script: impl Fn(usize, &TestImage) -> String) {
        let mut table = "corpus,path,status,predicted\n".to_owned();
        for (number, test_image) in self.test_images().iter().enumerate() {
            table += &match script(number, test_image).as_str() {
                "no_face" => format!("{},{},no_face,\n", test_image.corpus, test_image.path),
                label => format!("{},{},ok,{label}\n", test_image.corpus, test_image.path),
            };
        }
        self.write("it.csv", table);
        self.candidate("recorded", "predictions = \"it.csv\"\ntrained_on = []");
    }

    /// The report of the audit of `it.toml`.
    pub fn report(&self) -> serde_json::Value {
        self.json("audits/it/report.json")
    }

    /// The status and the class of each answer of the audit.
    pub fn answers(&self) -> Vec<String> {
        let mut answers = Vec::new();
        for row in self.read("audits/it/predictions.csv").lines().skip(1) {
            let status_and_class: Vec<_> = row.split(',').skip(5).take(2).collect();
            answers.push(status_and_class.join(" ").trim().to_owned());
        }
        answers
    }

    /// All that is in the files below a folder.
    pub fn contents(&self, folder: &str) -> String {
        let mut contents = String::new();
        for entry in walkdir::WalkDir::new(self.path(folder))
            .into_iter()
            .flatten()
        {
            if entry.file_type().is_file() {
                contents += &String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap());
            }
        }
        contents
    }
}

/// Waits for something that another process is about to do.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 60, "it never came about");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}
