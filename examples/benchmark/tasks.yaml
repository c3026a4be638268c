- id: slug
  input: |
    Write the function slug(title) in solution.py.
    It returns the title's runs of ASCII letters and digits, in lower case, joined by hyphens.
  setup:
    solution.py: |
      def slug(title):
          raise NotImplementedError
  checks:
    - type: tests
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_visible
      files:
        test_visible.py: |
          import unittest
          from solution import slug

          class Visible(unittest.TestCase):
              def test_two_words(self):
                  self.assertEqual(slug("Hello World"), "hello-world")
              def test_punctuation(self):
                  self.assertEqual(slug("Ready, set... go!"), "ready-set-go")
    - type: tests
      held_out: true
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_held_out
      files:
        test_held_out.py: |
          import unittest
          from solution import slug

          class HeldOut(unittest.TestCase):
              def test_digits(self):
                  self.assertEqual(slug("Top 10 of 2024"), "top-10-of-2024")
              def test_edges(self):
                  self.assertEqual(slug("  --Trim me--  "), "trim-me")
              def test_underscore(self):
                  self.assertEqual(slug("snake_case"), "snake-case")
              def test_nothing_left(self):
                  self.assertEqual(slug("?!"), "")

- id: seconds
  input: |
    Write the function seconds(duration) in solution.py.
    It returns the seconds in a duration such as "1h30m". The units are h, m and s.
    Anything else raises ValueError.
  setup:
    solution.py: |
      def seconds(duration):
          raise NotImplementedError
  checks:
    - type: tests
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_visible
      files:
        test_visible.py: |
          import unittest
          from solution import seconds

          class Visible(unittest.TestCase):
              def test_minutes(self):
                  self.assertEqual(seconds("2m"), 120)
              def test_two_units(self):
                  self.assertEqual(seconds("1h30m"), 5400)
    - type: tests
      held_out: true
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_held_out
      files:
        test_held_out.py: |
          import unittest
          from solution import seconds

          class HeldOut(unittest.TestCase):
              def test_all_units(self):
                  self.assertEqual(seconds("2h3m4s"), 7384)
              def test_zero(self):
                  self.assertEqual(seconds("0s"), 0)
              def test_no_unit(self):
                  self.assertRaises(ValueError, seconds, "15")
              def test_empty(self):
                  self.assertRaises(ValueError, seconds, "")

- id: merge
  input: |
    Write the function merge(spans) in solution.py.
    It takes [start, end] pairs in any order, joins those that overlap or touch, and returns them in order.
  setup:
    solution.py: |
      def merge(spans):
          raise NotImplementedError
  checks:
    - type: tests
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_visible
      files:
        test_visible.py: |
          import unittest
          from solution import merge

          class Visible(unittest.TestCase):
              def test_overlap(self):
                  self.assertEqual(merge([[1, 3], [2, 5]]), [[1, 5]])
              def test_unordered(self):
                  self.assertEqual(merge([[6, 8], [1, 2]]), [[1, 2], [6, 8]])
    - type: tests
      held_out: true
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_held_out
      files:
        test_held_out.py: |
          import unittest
          from solution import merge

          class HeldOut(unittest.TestCase):
              def test_touching(self):
                  self.assertEqual(merge([[1, 2], [2, 4]]), [[1, 4]])
              def test_inside(self):
                  self.assertEqual(merge([[0, 9], [3, 4]]), [[0, 9]])
              def test_chain(self):
                  self.assertEqual(merge([[5, 7], [1, 3], [3, 5]]), [[1, 7]])
              def test_none(self):
                  self.assertEqual(merge([]), [])

- id: share
  input: |
    Write the function share(cents, people) in solution.py.
    It splits a bill into a list of whole cents that add up to it, as evenly as possible, larger shares first.
  setup:
    solution.py: |
      def share(cents, people):
          raise NotImplementedError
  checks:
    - type: tests
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_visible
      files:
        test_visible.py: |
          import unittest
          from solution import share

          class Visible(unittest.TestCase):
              def test_even(self):
                  self.assertEqual(share(900, 3), [300, 300, 300])
              def test_one_left(self):
                  self.assertEqual(share(100, 3), [34, 33, 33])
    - type: tests
      held_out: true
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_held_out
      files:
        test_held_out.py: |
          import unittest
          from solution import share

          class HeldOut(unittest.TestCase):
              def test_several_left(self):
                  self.assertEqual(share(11, 4), [3, 3, 3, 2])
              def test_too_few_cents(self):
                  self.assertEqual(share(2, 3), [1, 1, 0])
              def test_alone(self):
                  self.assertEqual(share(57, 1), [57])
              def test_free(self):
                  self.assertEqual(share(0, 2), [0, 0])

- id: ordinal
  input: |
    Write the function ordinal(number) in solution.py.
    It returns a whole number, zero or more, with its English ending: "1st", "2nd" and so on.
  setup:
    solution.py: |
      def ordinal(number):
          raise NotImplementedError
  checks:
    - type: tests
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_visible
      files:
        test_visible.py: |
          import unittest
          from solution import ordinal

          class Visible(unittest.TestCase):
              def test_first(self):
                  self.assertEqual(ordinal(1), "1st")
              def test_twelfth(self):
                  self.assertEqual(ordinal(12), "12th")
    - type: tests
      held_out: true
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_held_out
      files:
        test_held_out.py: |
          import unittest
          from solution import ordinal

          class HeldOut(unittest.TestCase):
              def test_twenty_third(self):
                  self.assertEqual(ordinal(23), "23rd")
              def test_past_a_hundred(self):
                  self.assertEqual(ordinal(111), "111th")
              def test_second_again(self):
                  self.assertEqual(ordinal(1002), "1002nd")
              def test_zero(self):
                  self.assertEqual(ordinal(0), "0th")

- id: pages
  input: |
    Write the function pages(numbers) in solution.py.
    It writes page numbers, which may repeat and come in any order, as sorted ranges: "1-3,7".
  setup:
    solution.py: |
      def pages(numbers):
          raise NotImplementedError
  checks:
    - type: tests
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_visible
      files:
        test_visible.py: |
          import unittest
          from solution import pages

          class Visible(unittest.TestCase):
              def test_range_and_single(self):
                  self.assertEqual(pages([1, 2, 3, 7]), "1-3,7")
              def test_single(self):
                  self.assertEqual(pages([4]), "4")
    - type: tests
      held_out: true
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_held_out
      files:
        test_held_out.py: |
          import unittest
          from solution import pages

          class HeldOut(unittest.TestCase):
              def test_unordered(self):
                  self.assertEqual(pages([10, 2, 9, 1]), "1-2,9-10")
              def test_repeats(self):
                  self.assertEqual(pages([5, 5, 6]), "5-6")
              def test_gaps(self):
                  self.assertEqual(pages([1, 3, 5]), "1,3,5")
              def test_none(self):
                  self.assertEqual(pages([]), "")

- id: newest
  input: |
    Write the function newest(versions) in solution.py.
    It returns the highest of a list of versions such as "1.4.2", comparing their parts as numbers.
  setup:
    solution.py: |
      def newest(versions):
          raise NotImplementedError
  checks:
    - type: tests
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_visible
      files:
        test_visible.py: |
          import unittest
          from solution import newest

          class Visible(unittest.TestCase):
              def test_major(self):
                  self.assertEqual(newest(["1.0.0", "2.0.0"]), "2.0.0")
              def test_two_digits(self):
                  self.assertEqual(newest(["1.9.0", "1.10.0"]), "1.10.0")
    - type: tests
      held_out: true
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_held_out
      files:
        test_held_out.py: |
          import unittest
          from solution import newest

          class HeldOut(unittest.TestCase):
              def test_patch(self):
                  self.assertEqual(newest(["3.1.20", "3.1.3"]), "3.1.20")
              def test_longer(self):
                  self.assertEqual(newest(["2.1", "2.1.1"]), "2.1.1")
              def test_middle(self):
                  self.assertEqual(newest(["9.9", "10.0", "0.11"]), "10.0")
              def test_only(self):
                  self.assertEqual(newest(["0.1"]), "0.1")

- id: unclosed
  input: |
    Write the function unclosed(text) in solution.py.
    It returns the brackets, of (), [] and {}, that would close the text, innermost first.
    It returns None if the text closes a bracket that is not the last one open.
  setup:
    solution.py: |
      def unclosed(text):
          raise NotImplementedError
  checks:
    - type: tests
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_visible
      files:
        test_visible.py: |
          import unittest
          from solution import unclosed

          class Visible(unittest.TestCase):
              def test_one_open(self):
                  self.assertEqual(unclosed("f(x"), ")")
              def test_nested(self):
                  self.assertEqual(unclosed("[{a: ("), ")}]")
    - type: tests
      held_out: true
      run: python3 "$HOUSECALL_SUITE_DIR/run_tests.py" test_held_out
      files:
        test_held_out.py: |
          import unittest
          from solution import unclosed

          class HeldOut(unittest.TestCase):
              def test_balanced(self):
                  self.assertEqual(unclosed("(a[0]) {}"), "")
              def test_partly_closed(self):
                  self.assertEqual(unclosed("{[1, 2], ["), "]}")
              def test_siblings(self):
                  self.assertEqual(unclosed("()[]("), ")")
              def test_crossed(self):
                  self.assertEqual(unclosed("([)]"), None)
