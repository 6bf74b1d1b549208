//! Products of floats, in every layout.

use proptest::prelude::*;

use super::*;

proptest! {
    #![proptest_config(seeded_cases(128))]

    #[test]
    fn a_product_of_floats_matches_its_definition(
        shape in prop::array::uniform3(prop::sample::select(vec![1_usize, 2, 7, 16, 37, 300])),
        count in 1..4_usize,
        transposed in any::<[bool; 2]>(),
        shared in any::<[bool; 2]>(),
        accumulate in any::<bool>(),
    ) {
        let [rows, depth, columns] = shape;
        let matrices = |operand: usize| if shared[operand] { 1 } else { count };
        let left = noise("left", matrices(0) * rows * depth);
        let right = noise("right", matrices(1) * depth * columns);
        let before = noise("before", count * rows * columns);
        let mut wanted = if accumulate { before.clone() } else { vec![0.0; before.len()] };
        for (index, sum) in wanted.iter_mut().enumerate() {
            let product = index / (rows * columns);
            let row = index / columns % rows;
            let column = index % columns;
            let left = &left[product % matrices(0) * rows * depth..];
            let right = &right[product % matrices(1) * depth * columns..];
            for term in 0..depth {
                *sum += left[if transposed[0] { term * rows + row } else { row * depth + term }]
                    * right[if transposed[1] { column * depth + term } else { term * columns + column }];
            }
        }
        let mut machine = TestMachine::new();
        let left = Matrix { span: machine.put(&left), transposed: transposed[0] };
        let right = Matrix { span: machine.put(&right), transposed: transposed[1] };
        let output = machine.put(&before);
        let kernel = Matmul { accumulate, ..Matmul::new(shape, left, right, output) };
        assert_close(&machine.run(kernel, output), &wanted, 1e-4);
    }
}
