// Package payoutfile reads a spreadsheet of payouts that was saved as CSV, gives
// each row its [payonce.Record], pays it, and writes a report. [ReadFile], [Payer.Plan],
// [Plan.Pay] and [File.SaveReport] are the steps of the command "payonce pay".
//
// # Identity
//
// A row's record is derived from the batch's name, the recipient, the asset, and
// the row's rank by amount among that recipient's rows of that asset. So sorting,
// re-saving or renaming a file changes no record, and neither does another column.
//
// Adding, removing or changing a row can change the ranks of that recipient's other
// rows. So [Payer.Plan] compares a file with the journal, and refuses it if it lacks or
// changes a row that may be paid. Paying the rows in any other way lacks that guard.
//
// # Reading
//
// A file is UTF-8, or UTF-16 with a byte order mark. Its cells are separated by commas,
// semicolons or tabs. Empty rows, padding, and titles above the header do not count.
// The header's names may be in any letter case:
//
//	recipient   to, recipient, receiver, address, wallet, destination, pubkey, "wallet address"…
//	amount      amount, value, "net amount", "pay amount"…
//	asset       asset, currency, token, coin, mint, "token address"…
//
// Without such names, exactly one column must hold addresses, and exactly one numbers.
// Otherwise [Options.Columns] says which is which.
//
// Amounts are positive, and in whole tokens. 25,50 and 1,234.56 and 1 234,56 have one
// meaning. 1,000 has two, and is refused. So is 1.000, unless other amounts show a
// decimal point and none shows a decimal comma.
//
// No row that may be a payment is skipped, and a file with two readings is refused.
// Each [Problem] is worded for the person who made the file, and names the options
// by their flags in the command "payonce pay".
package payoutfile
