"""From what users have to what a network takes.

formats/     file formats, and the spellings of numbers and dates
inputs/      one class for each kind of input: number, category, date, array and image
reading/     a source becomes a `Dataset`, and a `Schema` that reads later data in the same way
copies       rows that must stay in one fold
leaks        signs that a validation score will not hold
splits       which rows train each member, and which validate it
encoding/    rows of a `Dataset` become a batch of network inputs
"""
