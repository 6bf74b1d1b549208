//! The corpora that were posed in a lab.

use std::fs;
use std::process::Command;

use fer_audit::internals::Emotion::{Fear, Neutral};
use fer_audit::internals::{Manifest, Picture};

use super::{Download, class_sizes, count_people, numbered, pixel_table};
use crate::support::finish;

/// Checks that neutral images are first frames, and the others last frames, by how their paths end.
#[track_caller]
fn assert_frames(manifest: &Manifest, first: &str, last: &str) {
    for entry in &manifest.entries {
        let ending = if entry.label == Neutral { first } else { last };
        assert!(entry.path.ends_with(ending), "{}", entry.path);
    }
}

#[test]
fn jaffe() {
    let download = Download::new();
    let people = ["KA", "KL", "KM", "KR", "MK", "NA", "NM", "TM", "UY", "YM"];
    let sizes = [30, 29, 32, 31, 31, 30, 30];
    for (number, code) in numbered(["AN", "DI", "FE", "HA", "SA", "SU", "NE"], sizes) {
        let person = people[number % 10];
        let take = number / 10 % 5 + 1;
        download.image(&format!(
            "jaffedbase/jaffedbase/{person}.{code}{take}.{number}.tiff"
        ));
    }
    download.image("converted/KA-AN1.jpg");

    let manifest = download.import("JAFFE");
    assert_eq!(class_sizes(&manifest), sizes);
    assert_eq!(count_people(&manifest), 10);
    assert_eq!(manifest.ledger.stray, 1);
    for entry in &manifest.entries {
        assert!(entry.path.ends_with(".tiff"));
    }
    download.assert_splits_as_in_the_paper("jaffe");
}

#[test]
fn kdef() {
    let download = Download::new();
    let test_images = [
        "AFS", "ANS", "DIS", "HAS", "NES", "SAS", "SUS", "AFFL", "SAHR",
    ];
    for series_and_sex in ["AF", "AM", "BF", "BM"] {
        for number in 1..=35 {
            let folder = format!("{series_and_sex}{number:02}");
            for test_image in test_images {
                download.image(&format!(
                    "KDEF_and_AKDEF/KDEF/{folder}/{folder}{test_image}.JPG"
                ));
            }
        }
    }
    download.image("KDEF_and_AKDEF/AKDEF/FHAS.JPG");
    download.image("KDEF_and_AKDEF/KDEF/AF31/AF31V.JPG");

    let manifest = download.import("KDEF");
    assert_eq!(class_sizes(&manifest), [140; 7]);
    assert_eq!(count_people(&manifest), 70);
    let afraid = manifest.find("KDEF_and_AKDEF/KDEF/AF01/AF01AFS.JPG");
    assert_eq!(afraid.unwrap().label, Fear);
    download.assert_splits_as_in_the_paper("kdef");
}

#[test]
fn ckplus_and_its_repack_in_folders() {
    const UNLABELLED: usize = 0;
    let download = Download::new();
    let repack = Download::new();
    let class_folders = [
        "anger", "contempt", "disgust", "fear", "happy", "sadness", "surprise",
    ];
    let sizes = [45, 18, 59, 25, 69, 28, 83, 266];
    for (number, label) in numbered([1, 2, 3, 4, 5, 6, 7, UNLABELLED], sizes) {
        // The last five people have no labelled sequence.
        let people = if label == UNLABELLED { 123 } else { 118 };
        let person = number % people;
        let sequence = number + 1;
        let folder = format!("S{person:03}/{sequence:03}");
        let stem = |frame: usize| format!("S{person:03}_{sequence:03}_{frame:08}");
        for frame in [1, 9, 10] {
            download.image(&format!(
                "extended-cohn-kanade-images/{folder}/{}.png",
                stem(frame)
            ));
        }
        if label == UNLABELLED {
            continue;
        }
        let label_file = format!("Emotion_labels/Emotion/{folder}/{}_emotion.txt", stem(10));
        download.file(&label_file, format!("   {label}.0000000e+00\r\n"));
        for frame in 8..=10 {
            let class = class_folders[label - 1];
            repack.image(&format!("CK+48/{class}/{}.png", stem(frame)));
        }
    }

    let manifest = download.import("CK+");
    assert_eq!(class_sizes(&manifest), [45, 59, 25, 69, 28, 83, 123]);
    assert_eq!(count_people(&manifest), 123);
    assert_eq!(manifest.ledger.other_class, 18);
    assert_frames(&manifest, "01.png", "10.png");
    download.assert_splits_as_in_the_paper("ckplus");

    let manifest = repack.import("CK+48");
    assert_eq!(class_sizes(&manifest), [45, 59, 25, 69, 28, 83, 0]);
}

#[test]
fn ckplus_as_a_table_is_not_mistaken_for_fer2013() {
    let download = Download::new();
    let rows = [
        (1, "Training"),
        (6, "PublicTest"),
        (7, "Training"),
        (0, "PrivateTest"),
    ];
    download.file("ckextended.csv", pixel_table("emotion,pixels,Usage", &rows));
    let manifest = download.import("ckextended");
    assert_eq!(class_sizes(&manifest), [1, 1, 0, 0, 0, 0, 1]);

    let sandbox = &download.sandbox;
    fs::rename(
        sandbox.path("a/ckextended.csv"),
        sandbox.path("a/fer2013.csv"),
    )
    .unwrap();
    sandbox
        .run("init a")
        .exits(2)
        .says("row 4")
        .says("ckextended.csv");
}

#[test]
fn oulu_casia() {
    let download = Download::new();
    let classes = [
        "Anger",
        "Disgust",
        "Fear",
        "Happiness",
        "Sadness",
        "Surprise",
    ];
    let frames = [
        ("OriginalImg/VL/Strong", "000"),
        ("OriginalImg/VL/Strong", "009"),
        ("OriginalImg/VL/Strong", "010"),
        ("OriginalImg/NI/Strong", "020"),
        ("OriginalImg/VL/Dark", "020"),
        ("PreprocImg/VL/Strong", "020"),
    ];
    for person in 1..=80 {
        for class in classes {
            for (set, frame) in frames {
                download.image(&format!("{set}/P{person:03}/{class}/{frame}.jpeg"));
            }
        }
    }

    let manifest = download.import("Oulu-CASIA");
    assert_eq!(class_sizes(&manifest), [80; 7]);
    assert_eq!(count_people(&manifest), 80);
    assert_frames(&manifest, "000.jpeg", "010.jpeg");
    download.assert_splits_as_in_the_paper("oulu-casia");
}

#[test]
fn iaslab() {
    let download = Download::new();
    let set = "IASLab Set_FOR DISTRIBUTION/IASLab Face Set 400X600";
    let tokens = [
        "ang", "disg", "fear", "hap", "sad", "surp", "neut", "calm", "afr",
    ];
    for person in 1..=4 {
        for token in tokens {
            let name = format!("F{person}{token}_c_st.jpg");
            download.image(&format!("{set} by identity/F{person}/{name}"));
            download.image(&format!("{set} by emotion/{token}/{name}"));
        }
    }

    let manifest = download.import("IASLab");
    assert_eq!(class_sizes(&manifest), [4; 7]);
    assert_eq!(count_people(&manifest), 4);
    assert_eq!(manifest.ledger.other_class, 4);
    assert_eq!(manifest.ledger.stray, 4);

    let sandbox = &download.sandbox;
    sandbox.suite_of("iaslab", "labels = { afr = \"fear\" }");
    sandbox.run("lock").exits(0);
    assert_eq!(class_sizes(&sandbox.manifest("a"))[Fear.index()], 8);
}

#[test]
fn gemep_says_when_ffmpeg_is_missing() {
    let download = Download::new();
    download.file("GEMEP_Coreset_Full Body/A01ang_x.avi", "");
    finish(download.sandbox.command("init a").env("PATH", ""))
        .exits(2)
        .says("`ffmpeg`, which is not on the PATH");
}

#[test]
#[ignore = "needs ffmpeg"]
fn gemep() {
    let download = Download::new();
    // A clip of 25 frames, each of one grey that is ten times its number.
    let frames = "color=size=32x24:rate=25:duration=1,format=gray,geq=lum=N*10";
    for actor in 1..=3 {
        for code in ["ang", "dis", "des", "joy", "irr"] {
            let path = format!("a/GEMEP_Coreset_Full Body/A{actor:02}{code}_clip.avi");
            download.sandbox.write(&path, "");
            let mut ffmpeg = Command::new("ffmpeg");
            ffmpeg.args(["-y", "-f", "lavfi", "-i", frames, "-c:v", "rawvideo"]);
            finish(ffmpeg.arg(download.sandbox.path(&path))).exits(0);
        }
    }

    let manifest = download.import("GEMEP");
    assert_eq!(class_sizes(&manifest), [9, 9, 0, 9, 0, 0, 0]);
    assert_eq!(count_people(&manifest), 3);
    assert_eq!(manifest.ledger.other_class, 6);
    for (entry, frame) in manifest.entries.iter().zip([0, 12, 24]) {
        assert!(entry.path.ends_with(&format!(".avi#{frame:05}")));
        let expected = Picture {
            width: 32,
            height: 24,
            channels: 1,
            pixels: vec![frame * 10; 32 * 24],
        };
        assert_eq!(entry.pixels, expected.digest());
    }
}
