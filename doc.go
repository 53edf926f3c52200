// Package payonce pays each record at most once.
package payonce
